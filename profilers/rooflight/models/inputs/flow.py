"""Follows a value through the ops that only move or rescale it, to those that give it a meaning."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from rooflight.records.graph import Dim, Graph, Node

# Ops that carry on their first operand's values, in place or rearranged.
_IN_PLACE = {"Cast", "CastLike", "Identity", "Clip", "Dropout", "OptionalGetElement"}
_IN_PLACE |= {"QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear"}
_REARRANGING = {"Reshape", "Squeeze", "Unsqueeze", "Flatten", "Expand", "Tile", "Slice", "Split", "Transpose", "Pad"}
_REARRANGING |= {"Gather", "GatherND", "GatherElements"}
_ARITHMETIC = {"Add", "Sub", "Mul", "Div"}


class Route(NamedTuple):
    """What has happened to a value x on its way: it is now `scale * x + offset`."""

    scale: float = 1
    offset: float = 0
    rearranged: bool = False
    transposed: bool = False


class Use(NamedTuple):
    node: Node
    operand: int
    route: Route

    @property
    def slot(self) -> tuple[str, int]:
        return self.node.op, self.operand

    @property
    def other(self) -> str:
        """The other operand of a binary op."""
        return operand(self.node, 0 if self.operand else 1)


def operand(node: Node, index: int) -> str:
    return node.inputs[index] if index < len(node.inputs) else ""


class Flow:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.aliases: dict[str, list[str]] = {}  # the same value on the other side of a subgraph's boundary
        for node in graph.nodes:
            for source, alias in _boundary(node):
                self.aliases.setdefault(source, []).append(alias)

    def reach(self, name: str) -> dict[str, Route]:
        """The value and all that carry it on, nearest first."""
        routes, queue = {name: Route()}, deque([name])
        while queue:
            current = queue.popleft()
            onward = [(alias, routes[current]) for alias in self.aliases.get(current, ())]
            for use in self._direct_uses(current, routes[current]):
                if route := self._through(use):
                    outputs = use.node.outputs if use.node.op == "Split" else use.node.outputs[:1]
                    onward += [(output, route) for output in outputs]
            for output, route in onward:
                if output not in routes:
                    routes[output] = route
                    queue.append(output)
        return routes

    def uses(self, name: str) -> list[Use]:
        return [use for each, route in self.reach(name).items() for use in self._direct_uses(each, route)]

    def origin(self, name: str) -> str:
        """The value that this one is a cast or dequantised copy of."""
        for _ in range(8):
            node = self.graph.producers.get(name)
            if node is None or node.op not in _IN_PLACE:
                break
            name = operand(node, 0)
        return name

    def shape(self, name: str) -> tuple[Dim, ...]:
        """As far as the model states it; () if it does not."""
        return self.graph.value(name).shape or self.graph.value(self.origin(name)).shape or ()

    def size(self, name: str, axis: int) -> int | None:
        shape = self.shape(name)
        size = shape[axis] if isinstance(axis, int) and -len(shape) <= axis < len(shape) else None
        return size if isinstance(size, int) else None

    def data(self, name: str) -> tuple[float, ...]:
        return self.graph.value(self.origin(name)).data or ()

    def _direct_uses(self, name: str, route: Route) -> Iterator[Use]:
        for node in self.graph.consumers.get(name, ()):
            yield from (Use(node, index, route) for index, each in enumerate(node.inputs) if each == name)

    def _through(self, use: Use) -> Route | None:
        op, route = use.node.op, use.route
        if (op in _IN_PLACE and use.operand == 0) or (op == "Where" and use.operand > 0):
            return route
        if (op in _REARRANGING and use.operand == 0) or op == "Concat":
            return route._replace(rearranged=True, transposed=route.transposed or op == "Transpose")
        if op in _ARITHMETIC and (constant := self.data(use.other)):
            return _rescaled(route, op, max(constant), constant_first=use.operand == 1)
        return None


def _rescaled(route: Route, op: str, constant: float, constant_first: bool) -> Route | None:
    if op == "Add":
        return route._replace(offset=route.offset + constant)
    if op == "Sub":
        sign = -1 if constant_first else 1
        return route._replace(scale=sign * route.scale, offset=sign * (route.offset - constant))
    if op == "Div" and (constant_first or not constant):
        return None
    factor = constant if op == "Mul" else 1 / constant
    return route._replace(scale=route.scale * factor, offset=route.offset * factor)


def _boundary(node: Node) -> Iterator[tuple[str, str]]:
    for body in node.bodies.values():
        carried = 2 if node.op == "Loop" else 0  # a Loop's first two operands are its trip count and condition
        yield from zip(node.inputs[carried:], body.inputs[carried:], strict=False)
        yield from zip(body.outputs[carried // 2 :], node.outputs, strict=False)
