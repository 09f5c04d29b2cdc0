"""Cost rules for Ascend's op types, as msprof reports them: without attributes, and with tiled and padded shapes.

The rules follow the op types' documentation, and have not been checked against a device.
"""

import math
from functools import partial

from rooflight.analysis.costs.families import (
    convolution,
    elementwise,
    indexing,
    movement,
    normalization,
    reduction,
)
from rooflight.analysis.costs.rule import Call, Work, divide, dot_products, rule
from rooflight.records.kernel import ASCEND_DOMAIN

ascend_rule = partial(rule, domain=ASCEND_DOMAIN)

# A view has no task on the device, so a Reshape that has one is a copy.
ascend_rule("""
    TransData TransposeD ConcatD ConcatV2 ConcatV2D SplitD SplitV SplitVD Pack Unpack BroadcastTo BroadcastToD TileD
    Fill FillD ZerosLike OnesLike TensorMove MemSet Reshape Identity ResizeNearestNeighborV2 ResizeNearestNeighborV2D
""")(movement.copy)
ascend_rule("SliceD StridedSlice StridedSliceD StridedSliceV2 AsStrided PadD PadV3 PadV3D")(movement.slice_or_pad)
ascend_rule("GatherV2 GatherV2D GatherV3 GatherNd")(indexing.gather)
ascend_rule("""
    Adds Muls RealDiv FloorDiv Maximum Minimum Square Rsqrt Power Relu6 GeluV2 Select SelectV2 ClipByValue NotEqual
    LogicalAnd LogicalOr LogicalNot MaskedFill StatelessRandomNormalV2 StatelessRandomUniformV2
""")(elementwise.one_operation)
ascend_rule("AscendQuant AscendDequant AscendRequant AscendAntiQuant BNInfer BNInferenceD SwiGlu")(
    elementwise.two_operations
)
ascend_rule("AddN")(elementwise.variadic)
ascend_rule("ReduceSumD ReduceMeanD ReduceMaxD ReduceMinD ArgMaxV2 ArgMaxD Cumsum TopKV2")(reduction.one_pass)
ascend_rule("Pooling MaxPoolV3 AvgPool AvgPoolV2")(reduction.pool)
ascend_rule("SoftmaxV2 LogSoftmaxV2")(normalization.softmax)
ascend_rule("LayerNorm LayerNormV3 LayerNormV4 AddLayerNorm InstanceNorm")(normalization.layer_norm)
ascend_rule("RmsNorm AddRmsNorm")(normalization.rms_norm)

_TILE = 16


@ascend_rule("MatMul MatMulV2 MatMulV3 BatchMatMul BatchMatMulV2 BatchMatMulV3")
def product(call: Call) -> Work:
    return dot_products(call.out_size(), _inner_dimension(call), call.has(2))


@ascend_rule("QuantBatchMatmulV3")
def quantized_product(call: Call) -> Work:
    """Inputs 2 to 5 are the scale, the offset, the bias and the scale of each token."""
    return dot_products(call.out_size(), _inner_dimension(call), sum(call.has(position) for position in range(2, 6)))


@ascend_rule("Conv2D Conv3D DepthwiseConv2D")
def convolve(call: Call) -> Work:
    weights, weight_format = call.shape(1), _format(call, "input", 1)
    channels = _channels(call.out_shape(), _format(call, "output", 0))
    if weight_format.startswith("FRACTAL_Z"):  # its filters are padded even if the result is not
        channels = _round_up_to_tile(channels)
    taps = divide(call.size(1), channels)
    if call.kernel.op == "DepthwiseConv2D" and weight_format in ("FRACTAL_Z", "C1HWNCOC0"):
        taps = divide(taps, weights[-1])  # each tile holds its filters on the diagonal
    return convolution.convolve(call, taps, call.has(2))


def _format(call: Call, side: str, position: int) -> str:
    """Returns an operand's memory format, or "" if the file has no format columns."""
    formats: list[str] = call.attribute(f"{side}_formats", [])
    return formats[position] if position < len(formats) else ""


def _inner_dimension(call: Call) -> int:
    """Returns K, whether or not the first operand is transposed or tiled."""
    left = _untiled(call.shape(0), _format(call, "input", 0))
    out = _untiled(call.out_shape(), _format(call, "output", 0))
    if len(left) < 2 or len(out) < 2 or left[-2] == out[-2]:
        return left[-1]
    is_transposed = left[-1] == out[-2] or _round_up_to_tile(left[-2]) != _round_up_to_tile(out[-2])
    return left[-2] if is_transposed else left[-1]


def _untiled(shape: tuple[int, ...], memory_format: str) -> tuple[int, ...]:
    """Returns a matrix's shape with its padding. Without a format, four axes that end in a tile are taken as tiled."""
    looks_tiled = not memory_format and len(shape) >= 4 and shape[-2] == _TILE and shape[-1] in (_TILE, 2 * _TILE)
    if not memory_format.startswith("FRACTAL_NZ") and not looks_tiled:
        return shape
    *batch, column_tiles, row_tiles, tile_rows, tile_columns = shape
    return (*batch, row_tiles * tile_rows, column_tiles * tile_columns)


def _channels(shape: tuple[int, ...], memory_format: str) -> int:
    if memory_format in ("NHWC", "NDHWC"):
        return shape[-1]
    if memory_format == "NDC1HWC0":
        return shape[2] * shape[-1]
    if memory_format.startswith("NC1HWC0") or (not memory_format and len(shape) == 5):
        return shape[1] * shape[-1]
    return shape[1]


def _round_up_to_tile(size: int) -> int:
    return math.ceil(size / _TILE) * _TILE
