"""Cost rules for Ascend's op types, as msprof reports them: without attributes, and with tiled and padded shapes.

The rules follow the op types' documentation, and have not been checked against a device.
"""

import math
from functools import partial

from rooflight.analysis.costs.families import (
    convolution,
    elementwise,
    indexing,
    matmul,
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


@ascend_rule("MatMul MatMulV2 MatMulV3 BatchMatMul BatchMatMulV2 BatchMatMulV3 QuantBatchMatmulV3")
def product(call: Call) -> Work:
    out = call.out_shape()
    if not any(len(shape) >= 4 and shape[-2] == _TILE for shape in (call.shape(0), call.shape(1), out)):
        return dot_products(call.out_size(), matmul.inner_dimension(call), call.has(2))
    # However they are tiled, the sizes of one product's three matrices multiply to (M·N·K)².
    axes = 4 if len(call.shape(1)) >= 4 and call.shape(1)[-2] == _TILE else 2
    steps = math.isqrt(call.size(0) * math.prod(call.shape(1)[-axes:]) * call.out_size())
    return dot_products(call.out_size(), divide(steps, call.out_size()), call.has(2))


@ascend_rule("Conv2D DepthwiseConv2D")
def convolve(call: Call) -> Work:
    out = call.out_shape()
    channels = out[1] * out[4] if len(out) == 5 else out[1]  # NC1HWC0, or NCHW
    return convolution.convolve(call, divide(call.size(1), channels), call.has(2))
