"""Finds the nodes that would overflow in fp16, from the ranges that their values take in fp32.

Comparing outputs on a CPU cannot show that, because it computes an fp16 model in fp32.
"""

from collections.abc import Mapping

import onnx_ir as ir

from rooflight.models.dtypes import editing
from rooflight.models.dtypes.inventory import is_matrix
from rooflight.models.dtypes.rounding import max_finite
from rooflight.models.dtypes.signatures import ElementTypes
from rooflight.records.ops import PRODUCT_OPS

SAFE_MAGNITUDE = max_finite("float16") / 2  # Other inputs may give larger values than those that were seen.
_NORM_STATISTIC_OPS = ("Pow", "ReduceMean", "ReduceSum", "Sqrt", "Reciprocal")
_NORM_LAST_OPS = ("Div", "Mul")


def values_to_watch(model: ir.Model, types: ElementTypes) -> list[str]:
    values = [*model.graph.inputs, *(value for node in model.graph for value in node.outputs if value.uses())]
    return [
        str(value.name) for value in dict.fromkeys([*values, *model.graph.outputs]) if types.get(value) == "float32"
    ]


def overflowing_nodes(model: ir.Model, ranges: Mapping[str, tuple[float, float]]) -> set[ir.Node]:
    """Returns the nodes that write or read too large a value, and the rest of any norm that they are part of."""
    nodes: set[ir.Node] = set()
    masks: set[ir.Value | None] = set()
    for node in model.graph:
        reads_mask = any(value in masks or _is_clamped_constant(value) for value in node.inputs)
        for value in (*filter(None, node.inputs), *node.outputs):
            low, high = ranges.get(str(value.name), (0, 0))
            is_masked = value in masks or (reads_mask and value.producer() is node)
            if is_masked and low < -SAFE_MAGNITUDE:  # A mask is meant to be huge, and works as well when clamped.
                masks.add(value)
                low = 0
            if max(high, -low) > SAFE_MAGNITUDE:
                nodes.add(node)
    for node in model.graph:
        if any(
            value and _continues_norm(value.producer(), node) and value.producer() in nodes for value in node.inputs
        ):
            nodes.add(node)
    return nodes


def _is_clamped_constant(value: ir.Value | None) -> bool:
    if value is None or not editing.is_constant(value) or editing.constant_dtype(value) != "float32":
        return False
    if is_matrix(value) and any(node.op_type in PRODUCT_OPS for node in value.consumers()):
        return False  # It is a weight, which would be slow to read.
    return bool(editing.read(value).min(initial=0) < -SAFE_MAGNITUDE)


def _continues_norm(producer: ir.Node | None, node: ir.Node) -> bool:
    """Says whether `node` is the next step from a norm's squares to the division by their root."""
    return (
        producer is not None
        and _is_norm_statistic(producer)
        and (_is_norm_statistic(node) or node.op_type in _NORM_LAST_OPS)
    )


def _is_norm_statistic(node: ir.Node) -> bool:
    constants = [editing.tensor_of(value) for value in node.inputs if editing.is_constant(value)]
    adds_epsilon = node.op_type == "Add" and any(each.size == 1 for each in constants)
    return adds_epsilon or node.op_type in _NORM_STATISTIC_OPS
