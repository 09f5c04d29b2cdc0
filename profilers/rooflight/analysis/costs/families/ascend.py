"""Ascend's op types, from msprof. It gives no attributes, and shapes as they are stored: tiled and padded.

Written from the op types' documentation, and not checked against a device.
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
from rooflight.analysis.costs.rule import Call, Work, per, products, rule
from rooflight.records.kernel import ASCEND_DOMAIN

task = partial(rule, domain=ASCEND_DOMAIN)

# A view has no task on the device, so a Reshape that has one is a copy.
task("""
    TransData TransposeD ConcatD ConcatV2 ConcatV2D SplitD SplitV SplitVD Pack Unpack BroadcastTo BroadcastToD TileD
    Fill FillD ZerosLike OnesLike TensorMove MemSet Reshape Identity ResizeNearestNeighborV2 ResizeNearestNeighborV2D
""")(movement.copy)
task("SliceD StridedSlice StridedSliceD StridedSliceV2 AsStrided PadD PadV3 PadV3D")(movement.window)
task("GatherV2 GatherV2D GatherV3 GatherNd")(indexing.gather)
task("""
    Adds Muls RealDiv FloorDiv Maximum Minimum Square Rsqrt Power Relu6 GeluV2 Select SelectV2 ClipByValue NotEqual
    LogicalAnd LogicalOr LogicalNot MaskedFill StatelessRandomNormalV2 StatelessRandomUniformV2
""")(elementwise.one_operation)
task("AscendQuant AscendDequant AscendRequant AscendAntiQuant BNInfer BNInferenceD SwiGlu")(elementwise.two_operations)
task("AddN")(elementwise.variadic)
task("ReduceSumD ReduceMeanD ReduceMaxD ReduceMinD ArgMaxV2 ArgMaxD Cumsum TopKV2")(reduction.one_pass)
task("Pooling MaxPoolV3 AvgPool AvgPoolV2")(reduction.pool)
task("SoftmaxV2 LogSoftmaxV2")(normalization.softmax)
task("LayerNorm LayerNormV3 LayerNormV4 AddLayerNorm InstanceNorm")(normalization.centred_norm)
task("RmsNorm AddRmsNorm")(normalization.rms_norm)

_TILE = 16


@task("MatMul MatMulV2 MatMulV3 BatchMatMul BatchMatMulV2 BatchMatMulV3 QuantBatchMatmulV3")
def product(call: Call) -> Work:
    out = call.out_shape()
    if not any(len(shape) >= 4 and shape[-2] == _TILE for shape in (call.shape(0), call.shape(1), out)):
        return products(call.out_size(), matmul.depth(call), call.has(2))
    # However they are tiled, the sizes of one product's three matrices multiply to (M·N·K)².
    axes = 4 if len(call.shape(1)) >= 4 and call.shape(1)[-2] == _TILE else 2
    steps = math.isqrt(call.size(0) * math.prod(call.shape(1)[-axes:]) * call.out_size())
    return products(call.out_size(), per(steps, call.out_size()), call.has(2))


@task("Conv2D DepthwiseConv2D")
def convolve(call: Call) -> Work:
    out = call.out_shape()
    channels = out[1] * out[4] if len(out) == 5 else out[1]  # NC1HWC0, or NCHW
    return convolution.convolve(call, per(call.size(1), channels), call.has(2))
