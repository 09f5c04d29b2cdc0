"""Measuring is not the point of these tests, so it is replaced by synthetic runs."""

from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from rooflight.errors import RooflightError
from rooflight.experiments import finished_cells, profile, sweep
from rooflight.experiments.compare import race
from rooflight.experiments.compare.results import Change
from rooflight.models.file import open_model
from rooflight.models.fingerprint import model_info
from rooflight.records.run import Accuracy, Decoding, InputInfo, ProviderInfo
from tests.graphs import model, node, saved, value, weight
from tests.reporting.synthetic import add, run_of


@pytest.fixture
def model_file(tmp_path):
    return saved(
        model([node("MatMul", "x w", "y")], [value("x", ["n", 8])], [value("y")], [weight("w", 8, 8)]), tmp_path
    )


@pytest.fixture
def machine(monkeypatch, empty_home):
    """A synthetic machine, whose fields a test may change. It has no int4, and lists the requests that it measured."""
    state = SimpleNamespace(runtime="Runtime 1", warnings=(), measured=[], failing_phase="")

    def measure(spec, control, **_):
        control.report("Measuring")
        if spec.dtype == "int4" or spec.phase == state.failing_phase:
            raise RooflightError("no-kernel", "There is no such kernel.")
        state.measured.append(spec)
        run = run_of(
            [add()],
            spec=spec,
            provider=ProviderInfo("cpu", "cpu", runtime=state.runtime),
            inputs=(InputInfo("x", "float32", (spec.dims.get("n", 1), 8), "given"),),
            decoding=spec.phase
            and Decoding(spec.phase, *((spec.tokens, 0) if spec.phase == "prefill" else (1, spec.tokens))),
            accuracy=Accuracy(0.0),
            warnings=state.warnings,
        )
        return replace(run, model=model_info(open_model(spec.model)))

    for module in (profile, sweep, race):
        monkeypatch.setattr(module, "measure", measure)
    monkeypatch.setattr(race, "race", lambda specs, *_: [Change(8, 4, 0.05, "faster", True)] * (len(specs) - 1))
    monkeypatch.setattr(finished_cells, "status_of", lambda *_: state)
    return state
