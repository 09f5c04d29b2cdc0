"""Rounds arrays to another float type without making infinities of large numbers."""

from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

FLOATS = {"fp32": "float32", "fp16": "float16", "bf16": "bfloat16", "fp8": "float8_e4m3fn", "fp8-e5m2": "float8_e5m2"}
WIDE_FLOATS = frozenset({"float64", "float32", "float16", "bfloat16"})  # those that ops compute in
_finfo: Any = ml_dtypes.finfo


def largest(dtype: str) -> float:
    return float(_finfo(dtype).max)


def overflows(array: NDArray[Any], dtype: str) -> NDArray[np.bool_]:
    """Where a finite value is too large for `dtype`."""
    if largest(array.dtype.name) <= largest(dtype):
        return np.zeros(array.shape, bool)
    wide = array.astype(np.promote_types(array.dtype, np.float32), copy=False)
    if -largest(dtype) <= wide.min(initial=0) and wide.max(initial=0) <= largest(dtype):  # nearly always, and quick
        return np.zeros(array.shape, bool)
    return np.asarray(np.isfinite(wide) & (np.abs(wide) > largest(dtype)))


def rounded(array: NDArray[Any], dtype: str) -> NDArray[Any]:
    """Saturates: a mask of -3.4e38 must not become -inf, which gives NaN once it meets a 0."""
    with np.errstate(over="ignore", invalid="ignore"):
        result = array.astype(dtype)
    if (over := overflows(array, dtype)).any():
        result[over] = np.sign(array[over]).astype(np.float64) * largest(dtype)
    if array.size == 1 and array.item() and not result.item():  # an epsilon must not vanish
        result[...] = np.sign(float(array.item())) * float(_finfo(dtype).smallest_subnormal)
    return result
