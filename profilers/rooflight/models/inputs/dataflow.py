"""Follows a value through the ops that only move or rescale it, to the ops that show what it is for."""

from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from rooflight.records.graph import Dim, Graph, Node

MAX_LOOKBACK_NODES = 8  # how far to follow a value's producers
# A search ends after so many values, or after its input's share of a budget, so that planning takes linear time.
NEARBY_VALUES = 100
_VISITS_PER_NODE = 4
# The output of these ops holds the values of their first operand, in the same order or rearranged.
_PASS_THROUGH_OPS = {"Cast", "CastLike", "Identity", "Clip", "Dropout", "OptionalGetElement"}
_PASS_THROUGH_OPS |= {"QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear"}
_REARRANGING_OPS = {
    "Reshape",
    "Squeeze",
    "Unsqueeze",
    "Flatten",
    "Expand",
    "Tile",
    "Slice",
    "Split",
    "Transpose",
    "Pad",
}
_REARRANGING_OPS |= {"Gather", "GatherND", "GatherElements"}
_ARITHMETIC_OPS = {"Add", "Sub", "Mul", "Div"}


class Transform(NamedTuple):
    """Describes what has been done to a value x so far: it is now `scale * x + offset`, perhaps rearranged."""

    scale: float = 1
    offset: float = 0
    rearranged: bool = False
    transposed: bool = False


class Use(NamedTuple):
    """Describes a node that reads a value, as which operand, and after what transform."""

    node: Node
    operand: int
    transform: Transform

    @property
    def slot(self) -> tuple[str, int]:
        return self.node.op, self.operand

    @property
    def other(self) -> str:
        """Returns the other operand of a binary op."""
        return operand(self.node, 0 if self.operand else 1)


def operand(node: Node, index: int) -> str:
    """Returns the name of a node's input, or "" if it is omitted."""
    return node.inputs[index] if index < len(node.inputs) else ""


class DataFlow:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.aliases: dict[str, list[str]] = {}  # the same value on the other side of a subgraph's boundary
        for node in graph.nodes:
            for source, alias in _subgraph_aliases(node):
                self.aliases.setdefault(source, []).append(alias)
        self._readers: dict[str, list[tuple[Node, int]]] = {}
        for node in graph.nodes:
            for index, name in enumerate(node.inputs):
                self._readers.setdefault(name, []).append((node, index))
        self._max_values = max(NEARBY_VALUES, _VISITS_PER_NODE * len(graph.nodes) // max(1, len(graph.inputs)))

    def derived_values(self, name: str, limit: int | None = None) -> dict[str, Transform]:
        """Returns the value and its moved or rescaled copies, nearest first."""
        limit = limit or self._max_values
        transforms, queue = {name: Transform()}, deque([name])
        while queue and len(transforms) < limit:
            current = queue.popleft()
            derived = [(alias, transforms[current]) for alias in self.aliases.get(current, ())]
            for use in islice(self._direct_uses(current, transforms[current]), limit):
                if transform := self._transform_after(use):
                    outputs = use.node.outputs[:limit] if use.node.op == "Split" else use.node.outputs[:1]
                    derived += [(output, transform) for output in outputs]
            for output, transform in derived:
                if output not in transforms:
                    transforms[output] = transform
                    queue.append(output)
        return transforms

    def uses(self, name: str, limit: int | None = None) -> list[Use]:
        """Returns the uses of the value and of its moved or rescaled copies, nearest first."""
        copies = self.derived_values(name, limit).items()
        uses = (use for each, transform in copies for use in self._direct_uses(each, transform))
        return list(islice(uses, limit or self._max_values))

    def origin(self, name: str) -> str:
        """Returns the value of which this one is a cast or dequantized copy, or else the value itself."""
        for _ in range(MAX_LOOKBACK_NODES):
            node = self.graph.producers.get(name)
            if node is None or node.op not in _PASS_THROUGH_OPS:
                break
            name = operand(node, 0)
        return name

    def shape(self, name: str) -> tuple[Dim, ...]:
        """Returns the shape as far as the model states it, and () if it does not."""
        return self.graph.value(name).shape or self.graph.value(self.origin(name)).shape or ()

    def size(self, name: str, axis: int) -> int | None:
        shape = self.shape(name)
        size = shape[axis] if isinstance(axis, int) and -len(shape) <= axis < len(shape) else None
        return size if isinstance(size, int) else None

    def data(self, name: str) -> tuple[float, ...]:
        """Returns the elements of a small constant, and () for any other value."""
        return self.graph.value(self.origin(name)).data or ()

    def _direct_uses(self, name: str, transform: Transform) -> Iterator[Use]:
        return (Use(node, index, transform) for node, index in self._readers.get(name, ()))

    def _transform_after(self, use: Use) -> Transform | None:
        """Returns the transform of the node's output, or None if the node does more than move or rescale."""
        op, transform = use.node.op, use.transform
        if (op in _PASS_THROUGH_OPS and use.operand == 0) or (op == "Where" and use.operand > 0):
            return transform
        if (op in _REARRANGING_OPS and use.operand == 0) or op == "Concat":
            return transform._replace(rearranged=True, transposed=transform.transposed or op == "Transpose")
        if op in _ARITHMETIC_OPS and (constant := self.data(use.other)):
            return _apply_arithmetic(transform, op, max(constant), constant_first=use.operand == 1)
        return None


def _apply_arithmetic(transform: Transform, op: str, constant: float, constant_first: bool) -> Transform | None:
    if op == "Add":
        return transform._replace(offset=transform.offset + constant)
    if op == "Sub":
        sign = -1 if constant_first else 1
        return transform._replace(scale=sign * transform.scale, offset=sign * (transform.offset - constant))
    if op == "Div" and (constant_first or not constant):
        return None
    factor = constant if op == "Mul" else 1 / constant
    return transform._replace(scale=transform.scale * factor, offset=transform.offset * factor)


def _subgraph_aliases(node: Node) -> Iterator[tuple[str, str]]:
    for body in node.bodies.values():
        control_operands = 2 if node.op == "Loop" else 0  # a Loop's first two operands are its trip count and condition
        yield from zip(node.inputs[control_operands:], body.inputs[control_operands:], strict=False)
        control_outputs = 1 if node.op == "Loop" else 0  # its body's first output is the condition
        yield from zip(body.outputs[control_outputs:], node.outputs, strict=False)
