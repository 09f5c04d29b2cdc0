"""Stores weights in a smaller float type, behind a node that restores them. The arithmetic keeps its type."""

from collections.abc import Collection

import onnx_ir as ir

from rooflight.models.dtypes import editing
from rooflight.models.dtypes.inventory import float_weights
from rooflight.models.dtypes.layers import find_layers
from rooflight.models.dtypes.progress import Progress, no_progress, with_progress
from rooflight.models.dtypes.rounding import max_finite, saturating_cast
from rooflight.models.dtypes.symmetric import add_dequantized, scale_to_range
from rooflight.records.elements import ELEMENTS
from rooflight.records.ops import CONV_OPS, LINEAR_OPS

FLOAT8_OPS = LINEAR_OPS | CONV_OPS
# An fp16 scale underflows unless it is large, and a float8 is as exact near 1 as near its limit.
MAX_FLOAT8_WITH_FP16_SCALE = 128


def store_as_float8(
    model: ir.Model, dtype: str, layers: Collection[str] | None = None, progress: Progress = no_progress
) -> int:
    """Quantizes the fp32 or fp16 layers named in `layers`, or all of them, and returns how many there were.

    Each weight is scaled per channel and put behind a DequantizeLinear. That needs opset 19.
    """
    builder, found = editing.Builder(model), find_layers(model, FLOAT8_OPS, layers)
    restored: dict[ir.Value, ir.Value] = {}
    for node, weight, compute_dtype, axis in with_progress(found, progress):
        if weight not in restored:
            limit = max_finite(dtype) if compute_dtype == "float32" else MAX_FLOAT8_WITH_FP16_SCALE
            values, scales = scale_to_range(editing.read(weight), axis, limit)
            restored[weight] = add_dequantized(
                builder, weight, values.astype(dtype), scales.astype(compute_dtype), axis
            )
        node.replace_input_with(1, restored[weight])
    editing.remove_unused_constants(model)
    return len(found)


def store_as_16_bit(
    model: ir.Model, dtype: str, layers: Collection[str] | None = None, progress: Progress = no_progress
) -> set[ir.Node]:
    """Rounds the float matrices that the nodes named in `layers` read, or all of them, and returns those nodes.

    `dtype` is "float16" or "bfloat16", and each matrix is put behind a Cast. For bfloat16, that needs opset 13.
    """
    builder = editing.Builder(model)
    converted: set[ir.Node] = set()
    for weight, compute_dtype, _ in with_progress(float_weights(model), progress):
        if not (uses := [use for use in weight.uses() if layers is None or use.node.name in layers]):
            continue
        stored = builder.constant(weight, dtype, saturating_cast(editing.read(weight), dtype))
        restored = builder.restored_constant(weight, "Cast", [stored], to=ELEMENTS[compute_dtype].onnx)
        for node, index in uses:
            node.replace_input_with(index, restored)
            converted.add(node)
    editing.remove_unused_constants(model)
    return converted
