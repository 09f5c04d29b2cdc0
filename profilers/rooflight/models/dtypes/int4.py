"""Quantizes whole models to blocks of 4-bit weights, with no calibration."""

from collections.abc import Collection

import onnx_ir as ir

from rooflight.models.dtypes import editing
from rooflight.models.dtypes.blockwise import add_block_weight, quantize_blocks, to_matmul_nbits
from rooflight.models.dtypes.layers import find_layers, matmul_weight
from rooflight.models.dtypes.progress import Progress, no_progress, with_progress
from rooflight.records.ops import LINEAR_OPS

BLOCK_SIZE = 32


def quantize_int4(model: ir.Model, layers: Collection[str] | None = None, progress: Progress = no_progress) -> int:
    """Quantizes the fp32 or fp16 matrix products named in `layers`, or all of them, and returns how many there were."""
    builder, found = editing.Builder(model), find_layers(model, LINEAR_OPS, layers)
    weights: dict[tuple[ir.Value, int], list[ir.Value]] = {}
    for layer in with_progress(found, progress):
        key = layer.weight, layer.axis
        if key not in weights:
            quantized = quantize_blocks(matmul_weight(layer), 4, BLOCK_SIZE)
            weights[key] = add_block_weight(builder, layer, quantized, 4, BLOCK_SIZE)
        to_matmul_nbits(model, builder, layer, weights[key], bits=4, block_size=BLOCK_SIZE)
    editing.remove_unused_constants(model)
    return len(found)
