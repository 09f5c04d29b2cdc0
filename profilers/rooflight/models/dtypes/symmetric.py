"""Symmetric quantization of a weight, which int8 and float8 share."""

from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import ArrayLike, NDArray

from rooflight.models.dtypes.editing import Builder

MIN_SCALE = 1e-30  # Anything smaller means that the values are all zero, in effect.


def scale_to_range(
    weight: NDArray[Any], axis: int | None, limit: float, min_scale: ArrayLike = 0
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Returns the weight scaled to ±limit, and the scales that undo that: one a channel along `axis`, or one in all."""
    weight = weight.astype(np.float32, copy=False)
    other_axes = tuple(index for index in range(weight.ndim) if index != axis)
    peaks = np.maximum(weight.max(other_axes, keepdims=True), -weight.min(other_axes, keepdims=True))
    scales = np.maximum(peaks.ravel() / limit, np.max(min_scale) if axis is None else min_scale)
    scales = np.where((scales > MIN_SCALE) & np.isfinite(scales), scales, 1).astype(np.float32)
    scaled = weight / scales.reshape(peaks.shape)
    np.clip(scaled, -limit, limit, out=scaled)
    return scaled, scales.reshape(()) if axis is None else scales


def add_quantized(builder: Builder, source: ir.Value, values: NDArray[Any], scales: NDArray[Any]) -> list[ir.Value]:
    """Adds the quantized form of the constant `source`, and returns its values, scales and zero points."""
    parts = {values.dtype.name: values, "scale": scales, "zero": np.zeros(scales.shape, values.dtype)}
    return [builder.constant(source, suffix, array) for suffix, array in parts.items()]


def add_dequantized(
    builder: Builder, source: ir.Value, values: NDArray[Any], scales: NDArray[Any], axis: int
) -> ir.Value:
    """Adds the quantized form of the constant `source` behind a DequantizeLinear, and returns that node's output."""
    attributes = {"axis": axis} if scales.ndim else {}
    inputs = add_quantized(builder, source, values, scales)
    return builder.restored_constant(source, "DequantizeLinear", inputs, **attributes)
