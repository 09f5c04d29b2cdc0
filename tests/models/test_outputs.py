import ml_dtypes
import numpy as np
import pytest

from rooflight.models.outputs import output_differences, summarise_differences


def floats(*numbers):
    return np.array(numbers, np.float32)


def compare_outputs(runs, outputs):
    return summarise_differences(output_differences(runs, outputs))


def compare(reference, outputs):
    return compare_outputs([reference, reference], outputs)


def test_the_figures_cover_an_output_whatever_holds_it():
    reference = {"y": [floats(3, 0), {"key": 4.0}]}
    found = compare(reference, {"y": [floats(3, 1).astype(ml_dtypes.bfloat16), {"key": 4.0}]})
    assert (found.relative_l2, found.max_abs, found.non_finite, found.note) == (0.2, 1, 0, "")
    assert found.cosine == pytest.approx(5 / 26**0.5)


def test_only_new_nan_and_inf_are_counted():
    found = compare({"y": floats(1, 2, 3, -np.inf)}, {"y": floats(1, np.nan, np.inf, -np.inf)})
    assert found.non_finite == 2 and "2 output values became NaN or Inf" in found.note
    assert found.relative_l2 is None  # the one value that survived is no measure of the rest


def test_an_inf_in_the_reference_excuses_no_nan():
    assert compare({"y": floats(1, -np.inf)}, {"y": floats(np.nan, 0)}).non_finite == 1
    assert compare({"y": floats(1, -np.inf)}, {"y": floats(1, np.nan)}).non_finite == 1


def test_an_inf_in_both_does_not_spoil_the_error():
    assert compare({"y": floats(2, -np.inf)}, {"y": floats(2.5, -np.inf)}).relative_l2 == 0.25


@pytest.mark.parametrize("again", [floats(5, 6), floats(1, 2, 3)], ids=["values", "length"])
def test_a_random_output_is_left_out_and_named(again):
    runs = [{"noise": floats(1, 2), "y": floats(10)}, {"noise": again, "y": floats(10)}]
    found = compare_outputs(runs, {"noise": floats(7, 8), "y": floats(11)})
    assert found.relative_l2 == pytest.approx(0.1)
    assert "'noise' (random" in found.note


def test_a_changed_shape_is_not_comparable():
    found = compare({"y": floats(1, 2)}, {"y": floats(1, 2, 3)})
    assert found.relative_l2 is found.max_abs is found.cosine is None
    assert "changed the shape" in found.note


def test_labels_are_counted_and_not_measured():
    reference = {"label": np.array([1, 900]), "word": np.array(["a"], object), "y": floats(1)}
    found = compare(reference, {**reference, "label": np.array([1, 2])})
    assert found.relative_l2 == 0 and "1 of the 3 output values" in found.note


def test_garbage_is_called_so():
    assert "do not use" in compare({"y": floats(1, 1)}, {"y": floats(-1, 2)}).note


def test_one_ruined_output_cannot_hide_behind_a_large_one():
    cache = np.ones(100_000, np.float32)
    found = compare({"logits": floats(1, 1), "cache": cache}, {"logits": floats(-1, -1), "cache": cache})
    assert found.relative_l2 == pytest.approx(2) and "'logits'" in found.note


@pytest.mark.parametrize("runs", [[{"y": floats(0, 0)}] * 2, [{"y": floats()}] * 2], ids=["zeros", "empty"])
def test_an_error_that_cannot_be_known_is_none_with_the_reason(runs):
    found = compare_outputs(runs, {"y": runs[0]["y"] + 1})
    assert found.relative_l2 is None and found.note
