"""Matches what RMS norm and layer norm share: dividing by the root of a mean square, then scaling and shifting."""

from collections.abc import Iterator
from dataclasses import dataclass

from rooflight.analysis.patterns.match import Kind, Match
from rooflight.analysis.patterns.reader import Reader, both_operand_orders
from rooflight.records.graph import Node


@dataclass(frozen=True)
class Division:
    numerator: str
    squared: str  # the value whose mean square lies under the root
    output: str


def divisions(reader: Reader) -> Iterator[Division]:
    """Finds every division by a root mean square, including multiplications by its reciprocal."""
    for node in reader.nodes("Div", "Mul"):
        for numerator, factor in both_operand_orders(node)[: 1 if node.op == "Div" else 2]:
            mean_square = _under_root(reader, factor) if node.op == "Div" else _under_inverse_root(reader, factor)
            if mean_square and (squared := _squared(reader, mean_square)):
                yield Division(reader.source(numerator), reader.source(squared), node.outputs[0])


def uncentred_input(reader: Reader, name: str) -> str | None:
    """Returns x if the value is x - mean(x), and None otherwise."""
    sub = reader.maker(name, "Sub")
    mean = sub and _averaged(reader, sub.inputs[1])
    return reader.source(mean) if sub and mean and reader.source(mean) == reader.source(sub.inputs[0]) else None


def include_constant_op(reader: Reader, output: str, op: str) -> str:
    """Returns the output of the next node if that is the only consumer and is `op` with a constant.

    Otherwise it returns `output` itself.
    """
    users = reader.consumers(output)
    if len(users) == 1 and users[0].op == op and any(map(reader.is_constant, users[0].inputs)):
        return users[0].outputs[0]
    return output


def as_match(reader: Reader, kind: Kind, x: str, output: str) -> Match:
    block = reader.block(output, [x])
    return Match(kind, "decomposed", block.nodes, tuple(block.inputs.values()), (output,))


def _under_root(reader: Reader, name: str, power: float = 0.5) -> str | None:
    node = reader.maker(name, "Sqrt", "Pow")
    return node.inputs[0] if node and power == (0.5 if node.op == "Sqrt" else reader.number(node.inputs[1])) else None


def _under_inverse_root(reader: Reader, name: str) -> str | None:
    name = _without_constant(reader, name, "Mul")  # Keras applies the weight here
    node = reader.maker(name, "Reciprocal", "Div")
    if node and (node.op == "Reciprocal" or reader.is_constant(node.inputs[0])):
        return _under_root(reader, node.inputs[-1])
    return _under_root(reader, name, -0.5)


def _squared(reader: Reader, mean_square: str) -> str | None:
    square = _averaged(reader, _without_constant(reader, mean_square, "Add"))
    node = reader.maker(square, "Pow", "Mul") if square else None
    return node.inputs[0] if node and _squares(reader, node) else None


def _squares(reader: Reader, node: Node) -> bool:
    base, other = node.inputs
    return reader.number(other) == 2 if node.op == "Pow" else reader.source(base) == reader.source(other)


def _averaged(reader: Reader, name: str) -> str | None:
    """Returns what the value is the mean of, over features. A mean over the batch or over space is another norm."""
    node = reader.maker(name, "ReduceMean")
    axes = node and reader.integers(node, "axes", 1)
    if not node or not axes or 0 in axes:
        return None
    return node.inputs[0] if len(axes) == 1 or max(axes) < 0 else None


def _without_constant(reader: Reader, name: str, op: str) -> str:
    node = reader.maker(name, op)
    return (
        next((value for value, other in both_operand_orders(node) if reader.is_constant(other)), name) if node else name
    )
