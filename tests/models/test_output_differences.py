import math

import numpy as np
import pytest

from rooflight.experiments.fix.check import rounding_allowance
from rooflight.models.outputs import output_differences
from rooflight.records.graph import Graph, Value

A = np.array([3.0, 4.0])


@pytest.mark.parametrize(
    ("reference", "changed", "error"),
    [
        (A, A + np.array([0.5, 0]), 0.1),
        (A, A[:1], math.inf),
        (A, np.array([3.0, np.nan]), math.inf),
        (A, None, math.inf),
        (A * 0, A * 0, 0),
        (A * 0, A, math.inf),
        (np.array([1, 2, 3, 4]), np.array([1, 2, 3, 400]), 0.25),
        ([A, A], [A, A * 2], 1),
        ([A, A], [A], math.inf),
        ({1: 3.0, 2: 4.0}, {2: 4.0, 1: 3.5}, 0.1),
    ],
)
def test_errors(reference, changed, error):
    assert output_differences([{"y": reference}], {"y": changed})["y"].error == pytest.approx(error)


def test_a_large_output_does_not_hide_a_small_one():
    assert output_differences([{"large": A * 1e9, "small": A}], {"large": A * 1e9, "small": -A})["small"].error == 2


def test_only_steady_finite_outputs_are_evidence():
    first = {"steady": A, "random": A, "nan": A * np.nan, "empty": A[:0], "none": None, "no items": []}
    differences = output_differences([first, first | {"random": A + 1}], first)
    assert [name for name, each in differences.items() if each.has_evidence] == ["steady"]


def test_half_precision_rounds_more():
    single, half = (Graph(values={"x": Value(dtype)}) for dtype in ("float32", "float16"))
    assert rounding_allowance(single) == 1e-4 < np.finfo(np.float16).eps < rounding_allowance(half)
