"""A run's output error, and the inputs of a decode step on a real prompt."""

import numpy as np
import pytest
from onnx import numpy_helper

from rooflight.errors import RooflightError
from rooflight.execution.control import Control
from rooflight.execution.worker.values import load_values
from rooflight.measure.accuracy import run_accuracy
from rooflight.measure.accuracy.cases import Cases
from rooflight.measure.accuracy.run_accuracy import RunAccuracy
from rooflight.measure.prepare import open_context
from rooflight.measure.profile import record_run
from rooflight.records.run import Accuracy
from rooflight.records.spec import RunSpec
from rooflight.reporting.output_error import describe_error
from tests.graphs import const, node, saved
from tests.measure.accuracy.synthetic import TABLE, classifier, decoder, encoder, opened, samples_in, shifted_classifier

PROMPT = np.array([[3, 1, 4, 1, 5, 9]])


def accuracy_of(original, candidate, folder, metric="l2", **request):
    with opened(original, folder, **request) as (prepared, context, as_candidate):
        return RunAccuracy(prepared, context, metric).measure(as_candidate(candidate))


def test_the_error_is_over_the_held_out_samples_with_the_worst_named(tmp_path, in_process):
    inputs = samples_in(tmp_path, [{"x": np.float32([[size, 0, 0]])} for size in (4, 1000, 3, 2000)])
    found = accuracy_of(classifier(), shifted_classifier(0, 3.5, 0), tmp_path, inputs=inputs)
    assert found.output_error == found.relative_l2 == pytest.approx(3.5 * 2**0.5 / 5)
    assert (found.worst_sample, found.worst_error, found.top1) == ("2.npz", pytest.approx(3.5 / 3), 0.5)
    assert "on 2 samples); the worst of 2 is 1.2 on 2.npz. Top-1 agreement 50.0%" in describe_error(found)
    by_top1 = accuracy_of(classifier(), shifted_classifier(0, 3.5, 0), tmp_path, "top1", inputs=inputs)
    assert (by_top1.output_error, by_top1.worst_error, by_top1.relative_l2) == (0.5, 1, found.relative_l2)


def test_guessed_inputs_are_drawn_several_times_and_called_so(tmp_path, in_process):
    found = accuracy_of(encoder(), encoder(node("Add", "right right", "hidden")), tmp_path)
    assert (found.relative_l2, found.samples, found.top1) == (pytest.approx(1), 4, None)
    assert "not from real data" in describe_error(found)


def test_no_draw_that_calibrates_is_measured_on(tmp_path, in_process):
    with opened(classifier(), tmp_path) as (prepared, context, _):
        cases = Cases(prepared, context)
        files = [*cases.for_calibration, *(case.steps[0].feeds for case in cases.held_out)]
        assert len({load_values(file)["x"].tobytes() for file in files}) == 8 + 4


def test_a_slow_model_is_measured_on_two_samples(tmp_path, in_process, monkeypatch):
    monkeypatch.setattr(run_accuracy, "REFERENCE_SECONDS", 0)
    assert accuracy_of(classifier(), classifier(), tmp_path).samples == 2


def test_nan_leaves_no_figure(tmp_path, in_process):
    found = accuracy_of(classifier(), shifted_classifier(0, 0, np.nan), tmp_path, "cosine")
    assert (found.non_finite, found.output_error, found.worst_error, found.top1) == (4, None, None, None)


def test_a_sample_on_which_only_the_original_runs_is_named(tmp_path, in_process):
    inputs = samples_in(tmp_path, [{"x": np.ones((rows, 3))} for rows in (1, 2, 3, 4)])
    three_rows = classifier(node("Reshape", "x shape", "logits"), weights=[const("shape", [3, 3])])
    found = accuracy_of(classifier(), three_rows, tmp_path, inputs=inputs)
    assert found.samples == 1
    assert "does not run on 1 sample that the model as given runs on (0.npz)" in found.note


def test_a_decoder_is_judged_on_logits_and_a_random_cache_is_owned_up_to(tmp_path, in_process):
    found = accuracy_of(decoder(), decoder(logits_factor=1.25), tmp_path, phase="decode")
    assert (found.relative_l2, found.top1, "random KV cache" in found.note) == (pytest.approx(0.25), 1, False)
    one_at_a_time = decoder()
    one_at_a_time.graph.input[0].type.tensor_type.shape.dim[1].dim_value = 1
    assert "random KV cache" in accuracy_of(one_at_a_time, one_at_a_time, tmp_path).note


def test_a_run_of_an_earlier_release_claims_nothing_about_its_inputs():
    assert describe_error(Accuracy(0.25, 2.0, 0.5)) == "0.25 (relative L2). Cosine 0.50000, largest difference 2.0."


@pytest.mark.parametrize(("tokens", "cached"), [(None, 5), (2, 2)])
def test_a_decode_step_on_a_prompt_has_the_prompts_own_cache(tokens, cached, tmp_path, in_process):
    inputs = samples_in(tmp_path, [{"input_ids": PROMPT}])
    with opened(decoder(), tmp_path, inputs=inputs, phase="decode", tokens=tokens) as (prepared, _, _):
        feeds = load_values(prepared.feeds)
    assert feeds["input_ids"].tolist() == [[PROMPT[0, cached]]]
    np.testing.assert_array_equal(feeds["past"], numpy_helper.to_array(TABLE)[PROMPT[:, :cached]])
    assert [info.values for info in prepared.plan.infos] == ["from 0.npz", "from the prompt's own prefill"]
    assert (prepared.plan.decoding.phase, prepared.plan.decoding.cached_tokens) == ("decode", cached)


def test_a_cache_longer_than_the_prompt_is_generated_with_a_warning(tmp_path, in_process):
    inputs = samples_in(tmp_path, [{"input_ids": PROMPT}])
    with opened(decoder(), tmp_path, inputs=inputs, phase="decode", tokens=40) as (prepared, _, _):
        assert (prepared.plan.decoding.cached_tokens, prepared.plan.warnings[-1].code) == (40, "prompt-not-timed")


@pytest.mark.parametrize("size", [{"tokens": 9}, {"dims": {"sequence": 9}}, {"shapes": {"input_ids": (1, 9)}}])
def test_a_size_that_contradicts_the_samples_is_refused_with_the_way_out(size, tmp_path, in_process):
    inputs = samples_in(tmp_path, [{"input_ids": PROMPT}])
    with (
        pytest.raises(RooflightError, match=r"0\.npz.*Leave the size out"),
        opened(encoder(), tmp_path, inputs=inputs, **size),
    ):
        pass


def test_a_converted_run_is_measured_by_its_metric_in_real_workers(tmp_path):
    """In fp16, 2049 rounds to 2048, and the first class then ties with the second and wins."""
    inputs = samples_in(tmp_path, [{"x": np.float32([[0, 0, 0], [9, 0, 0]])}] * 3)
    proto = shifted_classifier(2048, 2049, 0)
    spec = RunSpec(str(saved(proto, tmp_path)), dtype="fp16", inputs=inputs, metric="top1", runs=1)
    with open_context(spec, Control()) as context:
        found = record_run(context, check_outputs=False)[1].accuracy
    assert (found.metric, found.output_error, found.samples, found.from_real_data) == ("top1", 0.5, 2, True)
