"""Weights in blocks of 4-bit integers, for MatMulNBits. ONNX Runtime's own quantiser packs them."""

import numpy as np
import onnx
from numpy.typing import NDArray
from onnxruntime.capi._pybind_state import quantize_matmul_4bits  # the class around it takes seconds to import

from rooflight.models.dtypes.census import note_floats_left, why_nothing
from rooflight.models.dtypes.draft import Draft
from rooflight.models.dtypes.layers import PRODUCTS, as_matmul, find_layers
from rooflight.models.dtypes.order import Outcome
from rooflight.models.dtypes.signatures import opsets
from rooflight.models.dtypes.wording import short

_BLOCK = 32
_DOMAIN = "com.microsoft"


def apply(draft: Draft) -> Outcome:
    if not (layers := find_layers(draft, PRODUCTS, ("float32", "float16"))):
        return Outcome(0, why_nothing(draft, "MatMul or Gemm with a constant weight, which alone have int4 kernels"))
    made: dict[tuple[str, int], list[str]] = {}
    for layer in draft.tracked(layers):
        node, weight, key = layer.node, as_matmul(draft, layer), (layer.weight, layer.axis)
        if key not in made:
            packed, scales, zeros = _pack(weight)
            parts = {"int4": packed, "scale": scales.astype(layer.dtype), "zero": zeros}
            made[key] = [draft.derive(layer.weight, *part) for part in parts.items()]
        node.op_type, node.domain, node.input[1:] = "MatMulNBits", _DOMAIN, made[key]
        sizes = {"K": weight.shape[0], "N": weight.shape[1], "bits": 4, "block_size": _BLOCK}
        node.attribute.extend(onnx.helper.make_attribute(*pair) for pair in sizes.items())
    if _DOMAIN not in opsets(draft.model):
        draft.model.opset_import.append(onnx.helper.make_opsetid(_DOMAIN, 1))
    note_floats_left(draft)
    return Outcome(len(layers), f"int4 weights in blocks of {_BLOCK}, with {short(layers[0].dtype)} activations")


def _pack(weight: NDArray[np.float32]) -> tuple[NDArray[np.uint8], NDArray[np.float32], NDArray[np.uint8]]:
    """Values, scales and zero points, for blocks that run down each column."""
    rows, columns = weight.shape
    blocks = -(-rows // _BLOCK)
    packed, scales = np.zeros((columns, blocks, _BLOCK // 2), np.uint8), np.zeros((columns, blocks), np.float32)
    zeros = np.zeros((columns, -(-blocks // 2)), np.uint8)
    quantize_matmul_4bits(packed, np.ascontiguousarray(weight), scales, zeros, _BLOCK, columns, rows, False)
    return packed, scales, zeros
