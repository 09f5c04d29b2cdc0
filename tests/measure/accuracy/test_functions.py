"""A list of samples and a metric function, through the public functions."""

import numpy as np
import pytest

import rooflight
from tests.measure.accuracy.synthetic import shifted_classifier

SAMPLES = [{"x": np.zeros((rows, 3), np.float32)} for rows in (1, 2, 3)]
OPTIONS = {"dtype": "fp16", "inputs": SAMPLES, "runs": 1, "progress": False}


def total_change(reference, outputs):
    return np.abs(reference["logits"] - outputs["logits"]).sum()


def test_a_function_judges_a_profile_and_a_sweep_and_no_other_sweep_reuses_its_cells(in_process):
    """In fp16, 2049 rounds to 2048, so each row is off by 1. The samples of two rows and of one are held out."""
    proto = shifted_classifier(2049, 0, 0)
    dtype = rooflight.profile(proto, metric=total_change, **OPTIONS).to_dict()["dtype"]
    assert (dtype["output_error"], dtype["accuracy"]["worst_sample"]) == (1.5, "sample1.npz")
    assert list(rooflight.sweep(proto, metric=total_change, **OPTIONS).cells["output_error"]) == [1.5]
    by_l2 = rooflight.sweep(proto, **OPTIONS)
    assert list(by_l2.cells["output_error"]) == pytest.approx([1 / 2049])
    assert "(relative L2, on 2 samples)" in by_l2.headline
