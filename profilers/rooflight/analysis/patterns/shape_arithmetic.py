"""Shape arithmetic: small integer sums on tensors' sizes, which fixed dimensions would fold away."""

from collections.abc import Iterator

from rooflight.analysis.patterns.match import Match
from rooflight.analysis.patterns.reader import VIEWS, Reader
from rooflight.records.graph import Node

_SIZES = frozenset({"Shape", "Size"})
_ARITHMETIC = VIEWS | {
    *("Add", "Sub", "Mul", "Div", "Mod", "Neg", "Abs", "Min", "Max", "Floor", "Ceil", "Sqrt", "Pow", "Reciprocal"),
    *("Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual", "Not", "And", "Or", "Where", "Clip"),
    *("Cast", "Identity", "Gather", "Slice", "Split", "Concat", "Transpose", "ReduceProd"),
}


def find(reader: Reader) -> Iterator[Match]:
    """One match for each connected set of such nodes."""
    made_by: dict[str, str] = {}  # for each value that follows from sizes alone
    leaders: dict[str, str] = {}
    for node in reader.graph.nodes:
        if not node.domain and _is_member(reader, node, made_by):
            leaders[node.name] = node.name
            for name in node.inputs:
                if name in made_by:
                    leaders[_leader(leaders, made_by[name])] = node.name
            made_by.update(dict.fromkeys(filter(None, node.outputs), node.name))
    sets: dict[str, list[str]] = {}
    for name in leaders:
        sets.setdefault(_leader(leaders, name), []).append(name)
    for names in sets.values():
        yield Match("shape_arithmetic", "decomposed", tuple(names))


def _is_member(reader: Reader, node: Node, sizes: dict[str, str]) -> bool:
    if node.op in _SIZES:
        return True
    if not any(name in sizes for name in node.inputs):
        return False
    if node.op == "ConstantOfShape":  # small only when its shape is the shape of a shape
        shape = reader.maker(node.inputs[0], "Shape")
        return shape is not None and shape.inputs[0] in sizes
    return node.op in _ARITHMETIC and all(not name or name in sizes or reader.numbers(name) for name in node.inputs)


def _leader(leaders: dict[str, str], name: str) -> str:
    while leaders[name] != name:
        leaders[name] = leaders[leaders[name]]  # halves the way for the next search
        name = leaders[name]
    return name
