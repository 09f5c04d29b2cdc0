"""Quantizes weights to blocks of 4-bit integers, for MatMulNBits. ONNX Runtime's own quantizer packs them."""

import math
from collections.abc import Collection

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray
from onnxruntime.capi._pybind_state import quantize_matmul_4bits  # The class around it takes seconds to import.

from rooflight.models.dtypes import editing
from rooflight.models.dtypes.layers import find_layers, gemm_to_matmul, matmul_weight
from rooflight.models.dtypes.progress import Progress, no_progress, with_progress
from rooflight.records.ops import LINEAR_OPS

BLOCK_SIZE = 32
_DOMAIN = "com.microsoft"


def quantize_int4(model: ir.Model, layers: Collection[str] | None = None, progress: Progress = no_progress) -> int:
    """Quantizes the fp32 or fp16 matrix products named in `layers`, or all of them, and returns how many there were."""
    builder, found = editing.Builder(model), find_layers(model, LINEAR_OPS, layers)
    weights: dict[tuple[ir.Value, int], list[ir.Value]] = {}
    for layer in with_progress(found, progress):
        node, key = layer.node, (layer.weight, layer.axis)
        if key not in weights:
            packed, scales, zeros = _pack(matmul_weight(layer))
            parts = {"int4": packed, "scale": scales.astype(layer.dtype), "zero": zeros}
            weights[key] = [builder.constant(layer.weight, suffix, array) for suffix, array in parts.items()]
        gemm_to_matmul(builder, node)
        node.op_type, node.domain = "MatMulNBits", _DOMAIN
        editing.set_inputs(node, [node.inputs[0], *weights[key]])
        shape = editing.tensor_of(layer.weight).shape.numpy()
        sizes = {"K": shape[1 - layer.axis], "N": shape[layer.axis], "bits": 4, "block_size": BLOCK_SIZE}
        node.attributes.update({name: ir.AttrInt64(name, size) for name, size in sizes.items()})
        model.opset_imports.setdefault(_DOMAIN, 1)
    editing.remove_unused_constants(model)
    return len(found)


def _pack(weight: NDArray[np.float32]) -> tuple[NDArray[np.uint8], NDArray[np.float32], NDArray[np.uint8]]:
    """Returns the values, scales and zero points of blocks that run down each column."""
    rows, columns = weight.shape
    blocks = math.ceil(rows / BLOCK_SIZE)
    packed = np.zeros((columns, blocks, BLOCK_SIZE // 2), np.uint8)
    scales = np.zeros((columns, blocks), np.float32)
    zeros = np.zeros((columns, math.ceil(blocks / 2)), np.uint8)
    quantize_matmul_4bits(packed, np.ascontiguousarray(weight), scales, zeros, BLOCK_SIZE, columns, rows, False)
    return packed, scales, zeros
