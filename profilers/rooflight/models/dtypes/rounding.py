"""Rounds arrays to another float type without turning large numbers into infinities."""

from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

# The element type behind each float name that --dtype takes.
FLOATS = {"fp32": "float32", "fp16": "float16", "bf16": "bfloat16", "fp8": "float8_e4m3fn", "fp8-e5m2": "float8_e5m2"}
COMPUTE_FLOATS = frozenset({"float64", "float32", "float16", "bfloat16"})  # Float8 is only a storage type.
_finfo: Any = ml_dtypes.finfo


def max_finite(dtype: str) -> float:
    return float(_finfo(dtype).max)


def overflows(array: NDArray[Any], dtype: str) -> NDArray[np.bool_]:
    """Returns a mask of the finite values that are too large for `dtype`."""
    limit = max_finite(dtype)
    if max_finite(array.dtype.name) <= limit:
        return np.zeros(array.shape, bool)
    values = array.astype(np.promote_types(array.dtype, np.float32), copy=False)
    if -limit <= values.min(initial=0) and values.max(initial=0) <= limit:  # This is the usual case, and is quicker.
        return np.zeros(array.shape, bool)
    return np.asarray(np.isfinite(values) & (np.abs(values) > limit))


def saturating_cast(array: NDArray[Any], dtype: str) -> NDArray[Any]:
    """Casts to `dtype`, clamping what overflows: a mask of -3.4e38 must not become -Inf, as -Inf times 0 is NaN."""
    with np.errstate(over="ignore", invalid="ignore"):
        result = array.astype(dtype)
    if (too_large := overflows(array, dtype)).any():
        result[too_large] = np.sign(array[too_large]).astype(np.float64) * max_finite(dtype)
    if array.size == 1 and array.item() and not result.item():  # An epsilon must not round to zero.
        result[...] = np.sign(float(array.item())) * float(_finfo(dtype).smallest_subnormal)
    return result
