"""The channels that a runtime adds to a convolution, to fill its blocks. Work on them is none of the model's."""

import math
from typing import NamedTuple

from rooflight.analysis.costs.context import Context
from rooflight.analysis.costs.cost import Cost
from rooflight.records.kernel import Kernel


class Padding(NamedTuple):
    """The shape of a convolution's weights in the model, and as the runtime holds them."""

    declared: tuple[int, ...]
    executed: tuple[int, ...]


def padding_of(kernel: Kernel, context: Context) -> Padding | None:
    if not kernel.op.endswith("Conv") or len(kernel.inputs) < 2 or not kernel.inputs[1]:
        return None
    sources = [node for node in context.sources(kernel) if node.op == "Conv" and len(node.inputs) > 1]
    if len(sources) != 1:
        return None
    executed, declared = kernel.inputs[1].shape, context.graph.value(sources[0].inputs[1]).shape
    sizes = tuple(size for size in declared or () if isinstance(size, int))
    if not executed or not sizes or sizes != declared or sizes == executed or sizes[2:] != executed[2:]:
        return None
    return Padding(sizes, executed) if all(0 < a <= b for a, b in zip(sizes, executed, strict=False)) else None


def unpadded_flops(kernel: Kernel, cost: Cost, context: Context) -> int | None:
    """Gives the model's own share of one call's FLOPs."""
    padding = padding_of(kernel, context)
    result = kernel.outputs[0] if kernel.outputs else None
    if not padding or not cost.flops or not result or not result.size:
        return cost.flops
    positions = result.size // padding.executed[0]
    per_result = cost.flops // result.size - 2 * math.prod(padding.executed[1:])  # the bias and the activation
    return positions * (2 * math.prod(padding.declared) + padding.declared[0] * per_result)
