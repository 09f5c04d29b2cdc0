"""The graph queries that pattern matchers use. Each takes bounded time, even in a malformed graph."""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from rooflight.records.graph import Graph, Node
from rooflight.records.ops import VIEW_OPS

# These ops change how a value is stored and not what it means, so matchers look through them.
TRANSPARENT_OPS = frozenset({"Cast", "CastLike", "Identity", "Dropout", "QuantizeLinear", "DequantizeLinear"})
VIEWS = VIEW_OPS - TRANSPARENT_OPS
DATA_MOVEMENT_OPS = VIEWS | {"Transpose", "Expand", "Tile", "Slice", "Split", "Gather", "GatherND", "GatherElements"}
_BINARY = frozenset({"Add", "Sub", "Mul", "Div", "Pow", "MatMul", "Gather", "Expand", "Tile"})
_FIRST_INPUT_IS_DATA = TRANSPARENT_OPS | DATA_MOVEMENT_OPS | {"ReduceMean", "ReduceSum", "Pow"}
MAX_SEARCH_NODES = 48  # nodes that one search may visit; it keeps matching linear


@dataclass(frozen=True)
class Block:
    nodes: tuple[str, ...]  # in the graph's order
    inputs: dict[str, str]  # maps the source of each value that the block reads to that value


class Reader:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.place = {node.name: index for index, node in enumerate(graph.nodes)}
        self._sources: dict[str, str] = {}
        self._by_op: dict[str, list[Node]] = {}
        for node in graph.nodes:
            if _well_formed(node):
                self._by_op.setdefault(node.op, []).append(node)
                if node.op in TRANSPARENT_OPS:
                    self._sources[node.outputs[0]] = self.source(node.inputs[0])

    def nodes(self, *ops: str) -> Iterator[Node]:
        for op in ops:
            yield from self._by_op.get(op, ())

    def source(self, name: str) -> str:
        """Returns the value from before any transparent ops, such as casts."""
        return self._sources.get(name, name)

    def maker(self, name: str, *ops: str) -> Node | None:
        """Returns the node that produces a value, if it is well formed and is one of `ops` (or any op, if none is
        given).
        """
        node = self.graph.producers.get(self.source(name))
        return node if node and (not ops or node.op in ops) and _well_formed(node) else None

    def consumers(self, name: str) -> list[Node]:
        """Returns the nodes that read a value's elements, looking through transparent ops."""
        return [
            path[-1]
            for path in self.downstream(name, TRANSPARENT_OPS)
            if path[-1].op not in {*TRANSPARENT_OPS, "Shape"}
        ]

    def numbers(self, name: str) -> tuple[int | float, ...] | None:
        """Returns the values of a small constant. A quantized one gives None, as its scale would have to be applied."""
        maker = self.graph.producers.get(name)
        return None if maker and maker.op == "DequantizeLinear" else self.graph.value(self.source(name)).data

    def number(self, name: str) -> float | None:
        """Returns the value of a constant with one element, dequantizing it if need be."""
        maker = self.graph.producers.get(name)
        if maker and maker.op == "DequantizeLinear" and len(maker.inputs) > 1:
            stored, scale, zero = (self.graph.value(self.source(each)).data for each in (*maker.inputs, "")[:3])
            return (
                round((stored[0] - (zero or (0,))[0]) * scale[0], 3) if stored and len(stored) == 1 and scale else None
            )
        numbers = self.numbers(name)
        return numbers[0] if numbers and len(numbers) == 1 else None

    def is_constant(self, name: str) -> bool:
        """Tells whether a value is a constant or is one op away from constants, like the `1 + weight` of some norms."""
        node = self.maker(name)
        return all(self.graph.value(self.source(each)).constant for each in (node.inputs if node else [name]))

    def integers(self, node: Node, attribute: str, position: int) -> tuple[int, ...] | None:
        """Returns a list of integers that is an attribute in old opsets and an input in new ones."""
        given = node.attributes.get(attribute) or self.numbers(operand(node, position))
        whole = isinstance(given, list | tuple) and all(type(each) is int for each in given)
        return tuple(map(int, given)) if given is not None and whole else None

    def shape(self, name: str) -> tuple[int | str | None, ...] | None:
        shape = self.graph.value(name).shape
        return self.graph.value(self.source(name)).shape if shape is None else shape

    def rank(self, name: str, steps: int = 8) -> int | None:
        """Returns the declared rank, or else the rank that the nearest producers imply."""
        if (shape := self.shape(name)) is not None:
            return len(shape)
        if not steps or not (node := self.maker(name)):
            return None
        if node.op == "Transpose":
            return len(self.integers(node, "perm", 1) or ()) or None
        if node.op == "Reshape":
            return len(self.reshape_target(node) or ()) or None
        change = {"Squeeze": -1, "Unsqueeze": 1}.get(node.op, 0)
        axes = self.integers(node, "axes", 1) if change else ()
        if axes is None or not (change or node.op in {"Slice", "Split", "Neg", "Concat"}):
            return None
        rank = self.rank(node.inputs[0], steps - 1)
        return None if rank is None else rank + change * len(axes)

    def reshape_target(self, reshape: Node) -> tuple[float | None, ...] | None:
        """Returns the shape that a Reshape asks for, with None for each size that is computed at run time."""
        wanted = operand(reshape, 1)
        if not (concat := self.maker(wanted, "Concat")) or len(concat.inputs) > MAX_SEARCH_NODES:
            return self.numbers(wanted)
        parts = [self.numbers(each) or ((None,) if self._is_one_size(each) else ()) for each in concat.inputs]
        return tuple(size for part in parts for size in part) if all(parts) else None

    def _is_one_size(self, name: str) -> bool:
        return self.shape(name) == (1,) or self.maker(name, "Unsqueeze") is not None

    def is_last(self, axis: int | None, name: str) -> bool:
        """Tells whether `axis` can be the value's last. If the rank is unknown, any non-negative axis can be."""
        return axis is not None and (axis == -1 or (axis >= 0 and self.rank(name) in (None, axis + 1)))

    def downstream(self, name: str, through: Collection[str]) -> Iterator[tuple[Node, ...]]:
        """Yields the paths from a value to later nodes, nearest first, through only the ops in `through`."""
        consumers = self.graph.consumers
        return _paths(consumers.get(name, ()), lambda node: consumers.get(node.outputs[0], ()), through)

    def upstream(self, name: str, through: Collection[str]) -> Iterator[tuple[Node, ...]]:
        """Yields the paths from a value to earlier nodes, nearest first, through only the ops in `through`."""
        return _paths(self._producers([name]), lambda node: self._producers(data_inputs(node)), through)

    def _producers(self, names: Iterable[str]) -> Iterator[Node]:
        return filter(None, map(self.graph.producers.get, names))

    def block(self, output: str, inputs: Iterable[str]) -> Block:
        """Collects the nodes between `inputs` and `output`, except those that only compute shapes and constants."""
        stops = {self.source(name) for name in inputs}
        nodes: set[str] = set()
        read: dict[str, str] = {}
        pending = [output]
        while pending and len(nodes) < 4 * MAX_SEARCH_NODES:
            name = pending.pop()
            node = self.graph.producers.get(name)
            if self.source(name) in stops or not node or self.is_constant(name):
                if self.source(name) in stops or self.number(name) is None:
                    read.setdefault(self.source(name), name)
            elif node.name not in nodes:
                nodes.add(node.name)
                pending += reversed(data_inputs(node))
        return Block(self.in_order(nodes), read)

    def in_order(self, names: Iterable[str]) -> tuple[str, ...]:
        return tuple(sorted(set(names), key=self.place.__getitem__))


def operand(node: Node, position: int) -> str:
    return node.inputs[position] if position < len(node.inputs) else ""


def both_operand_orders(node: Node) -> tuple[tuple[str, str], tuple[str, str]]:
    first, second = node.inputs[:2]
    return (first, second), (second, first)


def integer(node: Node, attribute: str, default: int | None = None) -> int | None:
    given = node.attributes.get(attribute, default)
    return given if type(given) is int else None


def data_inputs(node: Node) -> tuple[str, ...]:
    """Returns the inputs whose elements flow to the output, leaving out shapes, axes and scales."""
    return tuple(filter(None, node.inputs[: 1 if node.op in _FIRST_INPUT_IS_DATA else MAX_SEARCH_NODES]))


def _well_formed(node: Node) -> bool:
    if node.domain not in ("", "com.microsoft") or not (node.inputs and node.outputs and node.outputs[0]):
        return False
    return len(node.inputs) == 2 and all(node.inputs) if node.op in _BINARY else bool(node.inputs[0])


def _paths(
    first: Iterable[Node], following: Callable[[Node], Iterable[Node]], through: Collection[str]
) -> Iterator[tuple[Node, ...]]:
    pending: deque[tuple[Node, ...]] = deque((node,) for node in islice(first, MAX_SEARCH_NODES))
    for _ in range(MAX_SEARCH_NODES):
        if not pending:
            return
        path = pending.popleft()
        if _well_formed(path[-1]):
            yield path
            if path[-1].op in through:
                pending += ((*path, node) for node in islice(following(path[-1]), MAX_SEARCH_NODES))
