"""Finds the channels that a runtime adds to fill its blocks or tiles. Work on them is none of the model's."""

import math
from typing import NamedTuple

from rooflight.analysis.costs.channels import SAME_CHANNEL_OPS, weight_shape
from rooflight.analysis.costs.context import Context
from rooflight.analysis.costs.cost import Cost
from rooflight.analysis.costs.families.partition import node_flops
from rooflight.records.kernel import ASCEND_DOMAIN, Kernel
from rooflight.records.ops import CONV_OPS, LINEAR_OPS

_BLOCK_SIZES = (8, 16)  # channels in ONNX Runtime's NCHWc layout, with AVX2 and with AVX-512


class Padding(NamedTuple):
    """A shape in the model, and as the runtime holds it: that of a product's weights, or else of the result."""

    declared: tuple[int, ...]
    executed: tuple[int, ...]


def padding_of(kernel: Kernel, context: Context) -> Padding | None:
    return _padded_weights(kernel, context) or _padded_result(kernel, context)


def unpadded_flops(kernel: Kernel, cost: Cost, context: Context) -> int | None:
    """Gives the model's own share of one call's FLOPs."""
    result = kernel.outputs[0] if kernel.outputs else None
    if not cost.flops or not result or not result.size:
        return cost.flops
    if padding := _padded_weights(kernel, context):
        if kernel.domain == ASCEND_DOMAIN:  # tiles pad every axis, so the work is counted from the model's shapes
            flops = node_flops(kernel, context)
            return cost.flops if flops is None else min(flops, cost.flops)
        positions = result.size // padding.executed[0]
        per_result = cost.flops // result.size - 2 * math.prod(padding.executed[1:])  # the bias and the activation
        return positions * (2 * math.prod(padding.declared) + padding.declared[0] * per_result)
    if padding := _padded_result(kernel, context):
        return cost.flops * padding.declared[1] // padding.executed[1]
    return cost.flops


def _padded_weights(kernel: Kernel, context: Context) -> Padding | None:
    tiled = kernel.domain == ASCEND_DOMAIN
    if not (tiled or kernel.op.endswith("Conv")) or len(kernel.inputs) < 2 or not kernel.inputs[1]:
        return None
    products = [node for node in context.sources(kernel) if node.op in CONV_OPS | LINEAR_OPS]
    executed = kernel.inputs[1].shape
    declared = weight_shape(context.graph, products[0]) if len(products) == 1 else None
    if not executed or not declared or declared == executed:
        return None
    if tiled:
        return Padding(declared, executed)
    is_padded = declared[2:] == executed[2:] and all(0 < a <= b for a, b in zip(declared, executed, strict=False))
    return Padding(declared, executed) if is_padded else None


def _padded_result(kernel: Kernel, context: Context) -> Padding | None:
    """Finds the padding of a pooling or element-wise kernel between two convolutions in the blocked layout."""
    result = kernel.outputs[0] if kernel.outputs else None
    if not context.has_blocked_layout or not result or result.dtype != "float32" or len(result.shape or ()) != 4:
        return None
    sources, executed = context.sources(kernel), result.shape or ()
    if not sources or not sources[-1].outputs or any(node.op not in SAME_CHANNEL_OPS for node in sources):
        return None
    channels = context.channels.get(sources[-1].outputs[0], executed[1])
    if channels < executed[1] and any(math.ceil(channels / block) * block == executed[1] for block in _BLOCK_SIZES):
        return Padding((executed[0], channels, *executed[2:]), executed)
    return None
