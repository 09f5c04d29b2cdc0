"""Quantizes weights to blocks of 8-bit or 4-bit integers, for ONNX Runtime's MatMulNBits."""

from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from rooflight.models.dtypes import editing
from rooflight.models.dtypes.gptq import Feedback, Floats, round_to_grid
from rooflight.models.dtypes.layers import CONTRIB_DOMAIN, Layer, gemm_to_matmul
from rooflight.models.dtypes.symmetric import MIN_SCALE

INT8_ACCURACY_LEVEL = 4  # MatMulNBits then quantizes each block of its input too, and multiplies in int8.


class BlockWeight(NamedTuple):
    """A weight with a row for each input channel. Its scales and zero points have a row for each block of those."""

    integers: NDArray[np.uint8]
    scales: Floats
    zero_points: NDArray[np.uint8]

    def dequantized(self, block_size: int) -> Floats:
        blocks = np.arange(len(self.integers)) // block_size
        return (self.integers.astype(np.float32) - self.zero_points[blocks]) * self.scales[blocks]


def quantize_blocks(weight: Floats, bits: int, block_size: int, feedback: Feedback | None = None) -> BlockWeight:
    """Quantizes each block over its own range. With 8 bits that range is symmetric, which needs no zero points."""
    blocks = _in_blocks(weight, block_size)
    low, high, levels = np.minimum(blocks.min(1), 0), np.maximum(blocks.max(1), 0), 2**bits - 1
    scales = np.maximum(high, -low) / 127 if bits == 8 else (high - low) / levels
    scales = np.where(scales > MIN_SCALE, scales, 1).astype(np.float32)
    zero_points = np.full_like(scales, 128) if bits == 8 else np.rint(-low / scales)
    counts = round_to_grid(weight, scales, -zero_points, levels - zero_points, block_size, feedback)
    for block, zero_point in enumerate(zero_points):
        counts[block * block_size : (block + 1) * block_size] += zero_point
    return BlockWeight(counts.astype(np.uint8), scales, zero_points.astype(np.uint8))


def simulate_blockwise(rows: Floats, weight: BlockWeight, block_size: int) -> Floats:
    """Returns the product that MatMulNBits computes in int8."""
    blocks = _in_blocks(rows.T, block_size)
    steps = np.maximum(np.abs(blocks).max(1, keepdims=True) / 127, MIN_SCALE)
    rounded = (np.rint(blocks / steps) * steps).reshape(-1, len(rows))[: rows.shape[1]]
    product: Floats = rounded.T @ weight.dequantized(block_size)
    return product


def add_block_weight(
    builder: editing.Builder, layer: Layer, weight: BlockWeight, bits: int, block_size: int
) -> list[ir.Value]:
    """Adds the constants that MatMulNBits reads, in the order of its inputs."""
    columns = weight.integers.shape[1]
    integers = _in_blocks(weight.integers, block_size).transpose(2, 0, 1)
    parts = {
        f"int{bits}": _pack_pairs(integers) if bits == 4 else integers,
        "scale": weight.scales.T.astype(layer.dtype),
    }
    if bits == 4:
        parts["zero"] = _pack_pairs(_in_blocks(weight.zero_points, 2).reshape(-1, columns).T)
    return [builder.constant(layer.weight, suffix, np.ascontiguousarray(array)) for suffix, array in parts.items()]


def to_matmul_nbits(
    model: ir.Model, builder: editing.Builder, layer: Layer, constants: list[ir.Value], **attributes: int
) -> None:
    """Makes the layer a MatMulNBits that reads `constants`. `attributes` must hold its bits and block size."""
    node, shape = layer.node, editing.tensor_of(layer.weight).shape.numpy()
    gemm_to_matmul(builder, node)
    node.op_type, node.domain = "MatMulNBits", CONTRIB_DOMAIN
    editing.set_inputs(node, [node.inputs[0], *constants])
    attributes |= {"K": shape[1 - layer.axis], "N": shape[layer.axis]}
    node.attributes.update({name: ir.AttrInt64(name, value) for name, value in attributes.items()})
    model.opset_imports.setdefault(CONTRIB_DOMAIN, 1)


def _in_blocks(matrix: NDArray[Any], block_size: int) -> NDArray[Any]:
    """Splits the rows into blocks, and fills the last with zeros."""
    if missing := -len(matrix) % block_size:
        matrix = np.pad(matrix, ((0, missing), (0, 0)))
    return matrix.reshape(-1, block_size, matrix.shape[1])


def _pack_pairs(integers: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Puts two 4-bit integers in each byte, the first in the low bits."""
    return (integers[..., 0::2] | (integers[..., 1::2] << 4)).astype(np.uint8, copy=False)
