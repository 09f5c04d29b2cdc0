"""Matches shape arithmetic: small integer calculations on tensor sizes, which static dimensions would fold away."""

from collections.abc import Iterator

from rooflight.analysis.connected import connected
from rooflight.analysis.patterns.match import Match
from rooflight.analysis.patterns.reader import VIEWS, Reader
from rooflight.records.graph import Node

_SIZE_OPS = frozenset({"Shape", "Size"})
_ARITHMETIC = VIEWS | {
    *("Add", "Sub", "Mul", "Div", "Mod", "Neg", "Abs", "Min", "Max", "Floor", "Ceil", "Sqrt", "Pow", "Reciprocal"),
    *("Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual", "Not", "And", "Or", "Where", "Clip"),
    *("Cast", "Identity", "Gather", "Slice", "Split", "Concat", "Transpose", "ReduceProd"),
}


def find(reader: Reader) -> Iterator[Match]:
    """Yields one match for each connected component of such nodes."""
    sizes: set[str] = set()  # the values that are computed from tensor sizes alone
    links: dict[str, list[str]] = {}  # for each matching node, the sizes that it reads and writes
    for node in reader.graph.nodes:
        if not node.domain and _is_member(reader, node, sizes):
            sizes.update(filter(None, node.outputs))
            links[node.name] = [name for name in (*node.inputs, *node.outputs) if name in sizes]
    for names in connected(list(links), lambda name: links[name]):
        yield Match("shape_arithmetic", "decomposed", tuple(names))


def _is_member(reader: Reader, node: Node, sizes: set[str]) -> bool:
    if node.op in _SIZE_OPS:
        return True
    if not any(name in sizes for name in node.inputs):
        return False
    if node.op == "ConstantOfShape":  # small only when its shape is the shape of a shape
        shape = reader.maker(node.inputs[0], "Shape")
        return shape is not None and shape.inputs[0] in sizes
    return node.op in _ARITHMETIC and all(not name or name in sizes or reader.numbers(name) for name in node.inputs)
