"""Finds unfused attention, softmax(scale * q kᵀ + masks) v, on tensors of [batch, heads, sequence, head size]."""

import math
from dataclasses import dataclass

import onnx_ir as ir

from rooflight.models.passes.drop_nan_guards import guarded_softmax
from rooflight.models.passes.queries import (
    both_orders,
    constant_array,
    constant_number,
    dims,
    only_consumer,
    operand,
    producer,
)

MAX_FILL = -1e12  # Adding a number this low gives the same float32 as putting it in a score's place.
MAX_STEPS = 12  # nodes to follow back from a value
_DTYPES = (ir.DataType.FLOAT, ir.DataType.FLOAT16)


@dataclass(frozen=True)
class Fill:
    """A mask that puts `value` in the place of the scores where `condition` equals `when`."""

    condition: ir.Value
    when: bool
    value: ir.Value


@dataclass(frozen=True)
class Attention:
    softmax: ir.Node
    query: ir.Value
    transposed_key: ir.Value
    value: ir.Value
    output: ir.Value
    masks: tuple[ir.Value | Fill, ...]  # a plain value is added to the scores
    scale: float
    heads: int
    head_size: int
    has_nan_guard: bool


def match_attention(softmax: ir.Node, opset: int) -> Attention | None:
    """Returns the attention around a softmax, unless something else reads its scores or its probabilities."""
    if softmax.attributes.get_int("axis", -1 if opset >= 13 else 1) not in (-1, 3):
        return None
    probabilities = softmax.outputs[0]
    guards = [node for node in probabilities.consumers() if guarded_softmax(node)]
    if guards and len(probabilities.consumers()) == 2 and constant_number(guards[0].inputs[1]) == 0:
        probabilities = guards[0].outputs[0]
    weighted_sum = only_consumer(probabilities, "MatMul")
    scores, masks = _before_masks(operand(softmax, 0))
    product, scale = before_scales(scores)
    matmul = producer(product, "MatMul")
    if not weighted_sum or weighted_sum.inputs[0] is not probabilities or not matmul or not _feeds(product, softmax):
        return None
    query, query_scale = before_scales(operand(matmul, 0))
    key, key_scale = before_scales(operand(matmul, 1))
    value, layout = operand(weighted_sum, 1), _heads_and_size(query)
    if not layout or not _operands_agree(query, key, value, *layout):
        return None
    scale *= query_scale * key_scale
    return Attention(softmax, query, key, value, weighted_sum.outputs[0], masks, scale, *layout, bool(guards))


def before_scales(value: ir.Value) -> tuple[ir.Value, float]:
    """Returns the value from before any multiplications and divisions by scalars, and their product."""
    node = producer(value, "Mul", "Div")
    for source, factor in both_orders(node)[: 2 if node.op_type == "Mul" else 1] if node else ():
        if node and (number := _scalar(factor)):
            origin, scale = before_scales(source)
            return origin, scale * number if node.op_type == "Mul" else scale / number
    return value, 1.0


def _scalar(value: ir.Value, steps: int = MAX_STEPS) -> float | None:
    """Returns a constant scalar, or one such as sqrt(head size), which PyTorch computes from a fixed dimension."""
    node = producer(value, "Sqrt", "Div", "Cast", "Slice", "Gather")
    if not node or not steps:
        return constant_number(value)
    if node.op_type in ("Slice", "Gather"):
        return _fixed_dimension(node)
    numbers = [_scalar(operand(node, index), steps - 1) or 0 for index in range(len(node.inputs))]
    if min(numbers) <= 0 or value.dtype not in _DTYPES:
        return None
    if node.op_type == "Div":
        return numbers[0] / numbers[1]
    return math.sqrt(numbers[0]) if node.op_type == "Sqrt" else numbers[0]


def _fixed_dimension(pick: ir.Node) -> int | None:
    """Returns the size that a Slice or a Gather picks from a shape, if that is one fixed size."""
    shape, numbers = producer(pick.inputs[0], "Shape"), [constant_array(each) for each in pick.inputs[1:3]]
    bounds = [int(each.item()) for each in numbers if each is not None and each.size == 1]
    if not shape or shape.attributes.get_int("start") or "end" in shape.attributes:
        return None
    if not bounds or len(bounds) < len(numbers) or len(pick.inputs) > 4:
        return None
    start, stop = bounds if len(bounds) == 2 else (bounds[0], bounds[0] + 1 or None)
    sizes = dims(operand(shape, 0))[start:stop]
    return sizes[0] if len(sizes) == 1 and isinstance(sizes[0], int) else None


def _before_masks(scores: ir.Value, steps: int = MAX_STEPS) -> tuple[ir.Value, tuple[ir.Value | Fill, ...]]:
    """Returns the scores from before they were masked, and the masks."""
    options: list[tuple[ir.Value, ir.Value | Fill]] = []
    if add := producer(scores, "Add"):
        options += both_orders(add)
    elif where := producer(scores, "Where"):
        condition, if_true, if_false = (operand(where, index) for index in range(3))
        for source, fill, when in ((if_false, if_true, True), (if_true, if_false, False)):
            if (constant_number(fill) or 0) <= MAX_FILL:
                options.append((source, Fill(condition, when, fill)))
    for source, mask in options if steps else ():
        origin, masks = _before_masks(source, steps - 1)
        if producer(before_scales(origin)[0], "MatMul"):
            return origin, (*masks, mask)
    return scores, ()


def _feeds(scores: ir.Value, softmax: ir.Node) -> bool:
    """Tells whether the scores go to the softmax and nowhere else."""
    while (node := only_consumer(scores, "Add", "Mul", "Div", "Where", "Softmax")) and node is not softmax:
        scores = node.outputs[0]
    return node is softmax


def _heads_and_size(query: ir.Value) -> tuple[int, int] | None:
    """Returns the number of heads and their size, from the query's shape or from the Reshape that split it."""
    shape, source = dims(query), query
    if len(shape) != 4:
        return None
    if isinstance(shape[1], int) and isinstance(shape[3], int):
        return shape[1], shape[3]
    for _ in range(MAX_STEPS):
        node = source.producer()
        if node is None or not node.inputs or node.inputs[0] is None:
            return None
        before, after = dims(node.inputs[0]), dims(source)
        if node.op_type == "Reshape" and len(before) == 3 and len(after) == 4:
            width, size = before[2], after[3]
            return (width // size, size) if isinstance(width, int) and isinstance(size, int) and size else None
        source = node.inputs[0]
    return None


def _operands_agree(query: ir.Value, transposed_key: ir.Value, value: ir.Value, heads: int, head_size: int) -> bool:
    """Tells whether nothing is known to be broadcast, which MatMul can do and the fused op cannot."""
    if query.dtype not in _DTYPES:
        return False
    for shape, size_axis in ((dims(transposed_key), 2), (dims(value), 3)):
        if len(shape) != 4 or (shape[0] != dims(query)[0] and 1 in (shape[0], dims(query)[0])):
            return False
        if any(
            isinstance(own, int) and own != size for own, size in ((shape[1], heads), (shape[size_axis], head_size))
        ):
            return False
    return True
