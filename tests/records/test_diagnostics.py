import pickle

from rooflight.errors import Cancelled, RooflightError
from rooflight.records import diagnostics
from rooflight.records.diagnostics import diagnostic


def test_each_front_end_words_the_next_step_even_inside_a_cause(monkeypatch):
    cause = RooflightError("too-slow", "It took {time:ms}. Raise {--timeout}.", time=1500)
    warning = diagnostic("no-ceiling", "Set {--dram-gbps}. {cause}", cause=cause)
    monkeypatch.setattr(diagnostics, "_name_setting", diagnostics.python_argument)
    assert str(warning) == "Set dram_gbps=. It took 1.50 s. Raise timeout_s=."
    diagnostics.name_settings_with(lambda flag: flag)
    assert str(warning) == "Set --dram-gbps. It took 1.50 s. Raise --timeout."


def test_text_from_a_model_is_never_read_as_a_template():
    name = "{--inputs} {other} {0.__class__}"
    assert str(diagnostic("x", "'{name}' {other}", name=name, other=None)) == f"'{name}' unknown"
    assert str(RooflightError(name)) == name


def test_an_error_survives_pickling_and_cancelling_is_no_error():
    error = pickle.loads(pickle.dumps(RooflightError("a-code", "{n:count}", n=1000)))
    assert (error.code, str(error)) == ("a-code", "1,000")
    assert not issubclass(Cancelled, Exception)
