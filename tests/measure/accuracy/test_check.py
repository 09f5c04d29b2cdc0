"""The check of a changed model, with candidates that are wrong on purpose."""

import numpy as np
import pytest
from onnx import TensorProto

from rooflight.execution.worker.values import load_values
from rooflight.experiments.fix.evaluation import Evaluator, MetricFailed
from rooflight.measure.accuracy.cases import Cases
from tests.graphs import const, model, node, value
from tests.measure.accuracy.synthetic import FLOAT, classifier, decoder, encoder, opened, samples_in, shifted_classifier

pytestmark = pytest.mark.usefixtures("in_process")

ROWS = np.array([[2, 1, 0], [0, 3, 1], [1, 0, 4], [5, 4, 0]], np.float32)
SHIFT = np.array([0, 1.5, 0])  # The second class then wins the first and the last row.
PADDINGS = ("on the left", "in the middle", "on the right")


def check(original, candidate, folder, metric="l2", same_shapes_only=False, **request):
    with opened(original, folder, **request) as (prepared, context, as_candidate):
        return Evaluator(prepared, context, metric).check(as_candidate(candidate), same_shapes_only)


def softmax(rows):
    return np.exp(rows) / np.exp(rows).sum(-1, keepdims=True)


def wrong_variations(report):
    return {each.name for each in report.variations if each.error > 1e-4}


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        ("l2", 3 / 73**0.5),
        ("cosine", 1 - 85 / (73 * 106) ** 0.5),
        ("top1", 0.5),
        ("kl", (softmax(ROWS) * np.log(softmax(ROWS) / softmax(ROWS + SHIFT))).sum(-1).mean()),
        (lambda before, after: np.abs(before["logits"] - after["logits"]).max(), 1.5),
    ],
    ids=["l2", "cosine", "top1", "kl", "function"],
)
def test_each_metric_has_its_value_and_the_others_stand_beside_it(metric, expected, tmp_path):
    report = check(
        classifier(), shifted_classifier(*SHIFT), tmp_path, metric, inputs=samples_in(tmp_path, [{"x": ROWS}])
    )
    assert report.error == pytest.approx(expected, rel=1e-5)
    assert (report.l2, report.cosine, report.top1) == pytest.approx((3 / 73**0.5, 85 / (73 * 106) ** 0.5, 0.5))
    assert (report.from_real_data, report.held_out, report.notes) == (True, False, ())
    assert report.why_rejected(0.9 * expected).code == "check-past-budget"


def test_kl_takes_probabilities_as_they_are(tmp_path):
    given, shifted = [0.5, 0.25, 0.25], [0.25, 0.5, 0.25]
    inputs = samples_in(tmp_path, [{"x": np.float32([given])}])
    report = check(classifier(), shifted_classifier(*np.subtract(shifted, given)), tmp_path, "kl", inputs=inputs)
    assert report.error == pytest.approx(0.25 * np.log(2))


def test_the_search_and_the_check_see_other_samples_and_the_worst_is_named(tmp_path):
    inputs = samples_in(tmp_path, [{"x": np.float32([[size, 0, 0]])} for size in (4, 1000, 3, 2000)])
    with opened(classifier(), tmp_path, inputs=inputs) as (prepared, context, as_candidate):
        evaluator, candidate = Evaluator(prepared, context), as_candidate(shifted_classifier(0, 1, 0))
        report = evaluator.check(candidate)
        assert evaluator.search_errors([candidate.path]) == pytest.approx([(2 / 5e6) ** 0.5])
    assert (report.error, report.samples, report.held_out) == (pytest.approx(2**0.5 / 5), 2, True)
    assert (report.worst.sample, report.worst.error) == ("2.npz", pytest.approx(1 / 3))
    assert report.margin == pytest.approx(1 / 3 - 1 / 4)  # of two samples, twice the standard error is their gap
    assert report.why_rejected(0.3).code == "check-near-budget"


def test_a_right_model_passes_every_variation(tmp_path):
    report = check(encoder(), encoder(), tmp_path)
    assert {each.name: each.error for each in report.variations} == dict.fromkeys(
        ["smaller inputs", "larger inputs", "a larger batch", "a batch in which one row is padded"], 0
    ) | {f"a mask padded {place}": 0 for place in PADDINGS}
    assert (report.is_within(1e-4), report.samples, report.from_real_data) == (True, 4, False)


@pytest.mark.parametrize(("position", "place"), list(zip((0, 5, 15), PADDINGS, strict=True)))
def test_a_model_that_is_wrong_only_under_one_padding_is_rejected(position, place, tmp_path):
    flaw = [
        node("Slice", "column start end one", "probe"),
        node("Sub", "two probe", "factor"),
        node("Mul", "right factor", "hidden"),
    ]
    constants = [const("start", [position]), const("end", [position + 1]), const("two", 2, np.float32)]
    static = [encoder(), encoder(*flaw, weights=constants)]
    for end in (each for proto in static for each in (*proto.graph.input, *proto.graph.output)):
        end.type.tensor_type.shape.dim[0].dim_value, end.type.tensor_type.shape.dim[1].dim_value = 1, 16
    report = check(*static, tmp_path)
    assert (report.error, wrong_variations(report)) == (0, {f"a mask padded {place}"})
    reason = report.why_rejected(0.05)
    assert (reason.code, reason.parameters["error"]) == ("check-variation-wrong", pytest.approx(1))


def test_padding_on_the_left_keeps_a_texts_first_tokens(tmp_path):
    sample = {"input_ids": np.arange(1, 9)[None], "attention_mask": np.ones((1, 8), np.int64)}
    with opened(encoder(), tmp_path, inputs=samples_in(tmp_path, [sample])) as (prepared, context, _):
        by_name = {case.name: case for case in Cases(prepared, context).variations}
        feeds = load_values(by_name["a mask padded on the left"].steps[0].feeds)
    assert feeds["input_ids"].tolist() == [[0, 0, 1, 2, 3, 4, 5, 6]]
    assert feeds["attention_mask"].tolist() == [[0, 0, 1, 1, 1, 1, 1, 1]]


def test_a_model_that_only_counts_its_mask_is_padded_on_the_right_alone(tmp_path):
    inputs = [value("attention_mask", [1, 8], TensorProto.INT64)]
    counting = model(
        [node("ReduceSum", "attention_mask", "length")], inputs, [value("length", None, TensorProto.INT64)]
    )
    assert [each.name for each in check(counting, counting, tmp_path).variations] == ["a mask padded on the right"]


def test_a_variation_is_held_to_the_budget(tmp_path):
    """At half its length the model is off by 0.25, at its own by 0.5, and at 1.5 times by 1.25."""
    report = check(encoder(), frozen_at(32 / 3), tmp_path, tokens=16)
    assert (report.variation_limit, report.is_within(1.2), report.is_within(1.3)) == (pytest.approx(0.5), False, True)


def test_what_a_model_gives_at_padded_positions_does_not_count(tmp_path):
    assert check(encoder(), encoder(node("Mul", "right column", "hidden")), tmp_path).is_within(1e-4)


def frozen_at(length):
    """Scales by the sequence's length over that at which it was made, as a folded constant would."""
    flaw = [
        node("Shape", "input_ids", "length", start=1),
        node("Cast", "length", "real_length", to=FLOAT),
        node("Div", "real_length frozen", "factor"),
        node("Mul", "right factor", "hidden"),
    ]
    return encoder(*flaw, weights=[const("frozen", length, np.float32)])


def test_a_model_that_is_wrong_only_at_other_sizes_is_rejected_unless_shapes_are_fixed(tmp_path):
    report = check(encoder(), frozen_at(16), tmp_path, "cosine", tokens=16)
    errors = {each.name: each.error for each in report.variations if each.error}
    assert errors == pytest.approx({"smaller inputs": 0.5, "larger inputs": 0.5})
    assert report.why_rejected(0.9).code == "check-variation-wrong"  # A budget in cosine is none for L2.
    fixed = check(encoder(), frozen_at(16), tmp_path, same_shapes_only=True, tokens=16)
    assert fixed.is_within(1e-4)
    assert [each.name for each in fixed.variations] == [f"a mask padded {place}" for place in PADDINGS]


def test_fixed_shapes_are_checked_on_the_samples_that_have_them(tmp_path):
    inputs = samples_in(tmp_path, [{"input_ids": np.arange(length)[None]} for length in (4, 6, 8, 10, 12)])
    report = check(encoder(), frozen_at(8), tmp_path, same_shapes_only=True, inputs=inputs)
    assert (report.samples, report.is_within(1e-4)) == (1, True)
    assert check(encoder(), frozen_at(8), tmp_path, inputs=inputs).worst.error == pytest.approx(0.5)


def test_a_model_that_mixes_up_the_rows_of_a_batch_is_rejected(tmp_path):
    mixing = classifier(node("ReduceMean", "x", "mean", axes=[0]), node("Max", "x mean", "logits"))
    assert wrong_variations(check(classifier(), mixing, tmp_path)) == {"a larger batch"}


def test_a_model_that_does_not_run_at_another_size_is_rejected(tmp_path):
    one_row = classifier(node("Reshape", "x shape", "logits"), weights=[const("shape", [1, 3])])
    reason = check(classifier(), one_row, tmp_path).why_rejected(1)
    assert (reason.code, reason.parameters["input"]) == ("check-did-not-run", "a larger batch")


@pytest.mark.parametrize("metric", ["l2", "cosine", "top1", "kl", lambda before, after: 0])
def test_nan_is_rejected_under_any_metric_and_budget(metric, tmp_path):
    report = check(classifier(), shifted_classifier(0, 0, np.nan), tmp_path, metric)
    assert report.why_rejected(1e9).code == "check-not-comparable"


def test_a_function_judges_an_output_whose_length_varies(tmp_path):
    def shorter_by(columns):
        constants = [const("start", [columns]), const("end", [3]), const("axis", [1])]
        return classifier(node("Slice", "x start end axis", "audio"), weights=constants, output="audio")

    def lost_length(before, after):
        return 1 - after["audio"].shape[1] / before["audio"].shape[1]

    report = check(shorter_by(0), shorter_by(1), tmp_path, lost_length)
    assert (report.error, report.l2, report.is_within(0.4)) == (pytest.approx(1 / 3), None, True)
    assert check(shorter_by(0), shorter_by(1), tmp_path).why_rejected(1e9).code == "check-not-comparable"


@pytest.mark.parametrize("function", [lambda before, after: before["nothing"], lambda before, after: "small"])
def test_a_function_that_fails_is_named_as_the_cause(function, tmp_path):
    with pytest.raises(MetricFailed, match="Your metric function failed on draw 1"):
        check(classifier(), classifier(), tmp_path, function)


def test_top1_says_when_it_has_no_scores_to_read(tmp_path):
    assert [note.code for note in check(encoder(), encoder(), tmp_path, "top1").notes] == ["scores-assumed"]
    regression = classifier(node("ReduceMean", "x", "logits", axes=[1]))
    with pytest.raises(MetricFailed, match="two or more classes"):
        check(regression, regression, tmp_path, "top1")


def test_samples_on_which_the_original_fails_are_named_and_never_calibrated_on(tmp_path):
    inputs = samples_in(tmp_path, [{"input_ids": np.full((1, 4), token)} for token in (99, 99, 1, 2)])
    with opened(encoder(), tmp_path, inputs=inputs) as (prepared, context, _):
        evaluator = Evaluator(prepared, context)
        report = evaluator.check(prepared)
        assert len(evaluator.calibration_feeds) == 1
    (note,) = report.notes
    assert (report.samples, note.code, note.parameters["samples"]) == (1, "samples-left-out", "0.npz")
    assert "99" in note.parameters["said"]


def test_variations_on_which_the_original_fails_are_named(tmp_path):
    one_row = classifier(node("Reshape", "x shape", "logits"), weights=[const("shape", [1, 3])])
    (note,) = check(one_row, one_row, tmp_path).notes
    assert (note.code, note.parameters) == ("variations-skipped", {"inputs": "a larger batch"})


@pytest.mark.parametrize(("given", "is_real", "notes"), [("a", True, ["partly-guessed"]), ("scale", False, [])])
def test_inputs_that_are_given_in_part_are_not_passed_off_as_real(given, is_real, notes, tmp_path):
    shapes = {"a": [2, 16], "b": [2, 16], "scale": [1]}
    nodes = [node("Add", "a b", "sum"), node("Mul", "sum scale", "y")]
    proto = model(nodes, [value(name, shape) for name, shape in shapes.items()], [value("y", [2, 16])])
    report = check(proto, proto, tmp_path, inputs=samples_in(tmp_path, [{given: np.ones(shapes[given])}]))
    assert (report.from_real_data, [note.code for note in report.notes]) == (is_real, notes)
    assert report.samples == (1 if is_real else 4)


def test_a_decoder_is_judged_on_its_logits_with_its_own_cache(tmp_path):
    assert check(decoder(), decoder(logits_factor=1.25), tmp_path).error == pytest.approx(0.25)
    # With one token throughout, attention returns that token's embedding, or a share of it if the cache is zeroed.
    inputs = samples_in(tmp_path, [{"input_ids": np.full((1, 6), 7)}])
    report = check(decoder(), decoder(cache_factor=0), tmp_path, inputs=inputs)
    embedding = np.frombuffer(decoder().graph.initializer[0].raw_data, np.float32).reshape(50, 8)[7]
    own_weight = np.exp(embedding @ embedding)
    lost = [cached / (cached + own_weight) for cached in (2, 3, 4, 5)]
    assert (report.output, report.error) == ("logits", pytest.approx(np.linalg.norm(lost) / 6**0.5, rel=1e-4))
