"""Whether a changed model still gives the outputs of the model as given."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from rooflight.execution.worker.values import Value
from rooflight.models.outputs import compare_outputs
from rooflight.records import elements
from rooflight.records.graph import Graph

Outputs = Mapping[str, Value]
# The relative L2 that another order of the same arithmetic can cause, by the coarsest float type in the model.
_ROUNDING = {"bfloat16": 4e-2, "float16": 5e-3}
_ROUNDING_FP32 = 1e-4


def rounding_allowance(graph: Graph) -> float:
    dtypes = {value.dtype for value in graph.values.values()}
    return next((error for dtype, error in _ROUNDING.items() if dtype in dtypes), _ROUNDING_FP32)


def steady_outputs(first: Outputs, second: Outputs) -> dict[str, Value]:
    """Those that two runs agree on. The others are random, and can show nothing."""
    return {name: value for name, value in first.items() if _error(value, second.get(name)) <= _ROUNDING_FP32}


def worst_error(reference: Outputs, outputs: Outputs) -> tuple[float, str]:
    """The largest error, and its output. Pooled, a large output that is right could hide a small one that is wrong."""
    return max(
        ((_error(value, outputs.get(name)), name) for name, value in reference.items()), key=lambda each: each[0]
    )


def _error(reference: Value, value: Value) -> float:
    """Relative L2 for floats, and the share that changed for the rest. Infinite if they cannot be compared."""
    if isinstance(reference, list) and isinstance(value, list) and len(reference) == len(value):
        return max(map(_error, reference, value), default=0.0)
    if isinstance(reference, dict) and isinstance(value, dict) and reference.keys() == value.keys():
        return _error(*(np.array([each[key] for key in reference]) for each in (reference, value)))
    if not isinstance(reference, np.ndarray) or not isinstance(value, np.ndarray):
        return 0.0 if reference is None and value is None else math.inf
    if reference.shape != value.shape:
        return math.inf
    if not elements.is_float(reference.dtype.name):
        return float(np.count_nonzero(reference != value) / max(reference.size, 1))
    accuracy = compare_outputs([{"": reference}], {"": value})
    if accuracy.non_finite or (accuracy.relative_l2 is None and accuracy.max_abs):
        return math.inf
    return accuracy.relative_l2 or 0.0


def has_evidence(outputs: Sequence[Value]) -> bool:
    """False if all there is to compare is empty, NaN or Inf."""
    return any(
        value.size and (not elements.is_float(value.dtype.name) or np.isfinite(value).any())
        if isinstance(value, np.ndarray)
        else value
        for value in outputs
    )
