"""Describes a slice of a tensor's last axis in one way, whether a Slice, a Split or a Gather takes it."""

import operator
from collections.abc import Callable
from dataclasses import dataclass

from rooflight.analysis.patterns.reader import MAX_SEARCH_NODES, Reader, integer, operand
from rooflight.records.graph import Node

SliceBound = int | str  # a number, or the text of an expression whose value is not known
DYNAMIC_SIZE = 3 << 20  # a stand-in for the size of a dynamic axis, so that bounds computed from it can be evaluated
_ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": lambda a, b: a // b if b else 0,
}


@dataclass(frozen=True)
class Cut:
    """The slice `whole[..., start:stop:step]`."""

    whole: str  # the sliced value, before any transparent ops
    axis: int
    size: int  # of the axis in `whole`, or DYNAMIC_SIZE
    start: SliceBound
    stop: SliceBound  # at most `size`
    step: int = 1
    squeezed: bool = False  # it took one element, and dropped the axis


def cut_of(reader: Reader, name: str) -> Cut | None:
    """Returns how the value was sliced from the last axis of a larger one, or None if it was not."""
    squeeze = reader.maker(name, "Squeeze")
    if squeeze:
        name = squeeze.inputs[0]
        axes = reader.integers(squeeze, "axes", 1) or (-1,)
        if len(axes) != 1 or not reader.is_last(axes[0], name):
            return None
    if not (node := reader.maker(name, "Slice", "Split", "Gather")):
        return None
    axes = reader.integers(node, "axes", 3) or () if node.op == "Slice" else (integer(node, "axis", 0) or 0,)
    whole = reader.source(node.inputs[0])
    if len(axes) != 1 or not reader.is_last(axes[0], whole):
        return None
    size = _last_size(reader, whole)
    if node.op == "Split":
        size = sum(reader.integers(node, "split", 1) or [size])
        span = _split_span(reader, node, reader.source(name), size)
    else:
        span = _slice_span(reader, node, size) if node.op == "Slice" else _gather_span(reader, node, size)
    squeezed = squeeze is not None or (node.op == "Gather" and reader.shape(node.inputs[1]) == ())
    return Cut(whole, axes[0], size, *span, squeezed) if span else None


def _last_size(reader: Reader, name: str) -> int:
    reshape = reader.maker(name, "Reshape")
    for shape in (reader.shape(name), reshape and reader.reshape_target(reshape)):
        if shape and isinstance(shape[-1], int) and shape[-1] > 0:
            return shape[-1]
    return DYNAMIC_SIZE


def _slice_span(reader: Reader, node: Node, size: int) -> tuple[SliceBound, SliceBound, int] | None:
    steps = reader.integers(node, "steps", 4) if operand(node, 4) else (1,)
    bounds = []
    for attribute, position in (("starts", 1), ("ends", 2)):
        given = reader.integers(node, attribute, position)
        bound = given[0] if given else _evaluate(reader, operand(node, position), node.inputs[0], size)
        if isinstance(bound, int):
            bound = max(0, bound + size) if bound < 0 else min(size, bound)
        bounds.append(bound)
    return (bounds[0], bounds[1], steps[0]) if steps else None


def _split_span(reader: Reader, node: Node, name: str, size: int) -> tuple[SliceBound, SliceBound, int] | None:
    count = len(node.outputs)
    if count > MAX_SEARCH_NODES:
        return None
    index, sizes = node.outputs.index(name), reader.integers(node, "split", 1)
    if sizes is None and operand(node, 1):
        edges: list[SliceBound] = [0, *(f"{node.name}[{edge}]" for edge in range(1, count)), size]
    elif sizes is None:
        edges = [size * edge // count for edge in range(count + 1)]
    elif len(sizes) == count:
        edges = [sum(sizes[:edge]) for edge in range(count + 1)]
    else:
        return None
    return edges[index], edges[index + 1], 1


def _gather_span(reader: Reader, node: Node, size: int) -> tuple[SliceBound, SliceBound, int] | None:
    index = reader.number(node.inputs[1])
    return (index % size, index % size + 1, 1) if isinstance(index, int) else None


def _evaluate(reader: Reader, name: str, whole: str, size: int, steps: int = 7) -> SliceBound:
    """Evaluates a slice bound that is computed at run time, given the size of the last axis of `whole`."""
    number, node = reader.number(name), reader.maker(name)
    if number is not None and number % 1 == 0:
        return int(number)
    if not node or not steps:
        return reader.source(name)
    if _is_last_size(reader, node, whole):
        return size
    if node.op in {"Unsqueeze", "Squeeze", "Reshape", "Floor"} or (node.op == "Concat" and len(node.inputs) == 1):
        return _evaluate(reader, node.inputs[0], whole, size, steps - 1)
    if node.op not in _ARITHMETIC:
        return reader.source(name)
    left, right = (_evaluate(reader, each, whole, size, steps - 1) for each in node.inputs)
    if isinstance(left, int) and isinstance(right, int):
        return _ARITHMETIC[node.op](left, right)
    return f"{node.op}({left}, {right})"


def _is_last_size(reader: Reader, node: Node, whole: str) -> bool:
    shape = node if node.op == "Shape" else reader.maker(node.inputs[0], "Shape")
    if not shape or reader.source(shape.inputs[0]) != reader.source(whole):
        return False
    if node is shape:
        return reader.is_last(integer(shape, "start", 0), whole)
    index = reader.number(operand(node, 1))
    picks = node.op in {"Gather", "Slice"} and not integer(shape, "start") and integer(shape, "end") is None
    return picks and isinstance(index, int) and reader.is_last(index, whole)
