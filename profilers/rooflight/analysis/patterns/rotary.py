"""Matches rotary embedding, in which each pair (a, b) of a vector becomes (a cos - b sin, b cos + a sin)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

from rooflight.analysis.patterns.attention import FUSED_ATTENTION_OPS
from rooflight.analysis.patterns.cuts import cut_of
from rooflight.analysis.patterns.halves import Halves, find_halves, joined, rejoins_in_order
from rooflight.analysis.patterns.match import Match, fused_match
from rooflight.analysis.patterns.reader import DATA_MOVEMENT_OPS, TRANSPARENT_OPS, Reader, both_operand_orders, integer
from rooflight.records.graph import Node
from rooflight.records.ops import CONV_OPS, LINEAR_OPS

_LAYER_OPS = LINEAR_OPS | CONV_OPS | {"LSTM", "GRU", "Tanh", "Sigmoid", "Relu", "DFT"}


@dataclass(frozen=True)
class Rotation:
    """A decomposed rotary embedding, in enough detail to replace it."""

    x: Halves
    cos: str
    sin: str
    output: str
    interleaved: bool
    full_tables: bool  # cos and sin have an entry for each element, not for each pair
    backwards: bool  # it rotates by the opposite angle
    output_paired: bool = False  # the output has a last axis of size 2
    rest: tuple[str, ...] = ()  # joined to the output without being rotated


def find(reader: Reader) -> Iterator[Match]:
    for node in reader.nodes("RotaryEmbedding"):
        yield fused_match("rotary_embedding", node, variant=_fused_variant(node, "interleaved"))
    for node in reader.nodes(*FUSED_ATTENTION_OPS):
        if integer(node, "do_rotary"):
            yield Match(
                "rotary_embedding", "inside_attention", (node.name,), (), (), _fused_variant(node, "rotary_interleaved")
            )
    for rotation in rotations(reader):
        yield _as_match(reader, rotation)


def _fused_variant(node: Node, attribute: str) -> str:
    return "interleaved" if integer(node, attribute) else "rotate-half"


def rotations(reader: Reader) -> Iterator[Rotation]:
    for node in reader.nodes("Add", "Sub", "Concat"):
        if rotation := _half_products(reader, node) if node.op == "Concat" else _rotate_and_add(reader, node):
            yield rotation


def _rotate_and_add(reader: Reader, add: Node) -> Rotation | None:
    """Matches x * cos + concat(-b, a) * sin."""
    for (x_sign, x, cos), (sign, swapped, sin) in _sums_of_products(reader, add.outputs[0]):
        reshape = reader.maker(swapped, "Reshape")
        concat = reader.maker(reshape.inputs[0] if reshape else swapped, "Concat")
        if x_sign < 0 or not concat or len(concat.inputs) != 2 or not (parts := joined(reader, concat)):
            continue
        (b_sign, b), (a_sign, a) = _split_sign(reader, parts[0]), _split_sign(reader, parts[1])
        halves = find_halves(reader, a, b)
        if not halves or a_sign == b_sign or not rejoins_in_order(halves, parts[2]):
            continue
        interleaved = halves.layout != "halves"
        if interleaved == (reshape is not None) and (taken := _halves_in_terms_of(reader, halves, x)):
            return Rotation(taken, cos, sin, add.outputs[0], interleaved, True, sign * a_sign < 0)
    return None


def _halves_in_terms_of(reader: Reader, halves: Halves, x: str) -> Halves | None:
    """Returns the halves in terms of `x`, or None if they were not taken from `x`."""
    if halves.paired:
        to_pairs, to_x = reader.maker(halves.whole, "Reshape"), reader.maker(x, "Reshape")
        origins = {reader.source(x), to_x and reader.source(to_x.inputs[0])}
        return (
            Halves(reader.source(x), "strided") if to_pairs and reader.source(to_pairs.inputs[0]) in origins else None
        )
    if reader.source(x) == halves.whole:
        return replace(halves, width=None)
    cut = cut_of(reader, x)
    return halves if cut and (cut.whole, cut.start, cut.stop, cut.step) == (halves.whole, 0, halves.width, 1) else None


def _half_products(reader: Reader, concat: Node) -> Rotation | None:
    """Matches concat(a * cos - b * sin, b * cos + a * sin)."""
    if not (parts := joined(reader, concat)):
        return None
    source = reader.source
    for ((sign, a, cos), (b_sign, b, sin)), (straight, across) in product(
        _sums_of_products(reader, parts[0]), _sums_of_products(reader, parts[1])
    ):
        if (sign, straight[0], across[0]) != (1, 1, -b_sign) or source(cos) == source(sin):
            continue
        if [*map(source, (*straight[1:], *across[1:]))] != [*map(source, (b, cos, a, sin))]:
            continue
        halves = find_halves(reader, a, b)
        if (
            halves
            and rejoins_in_order(halves, parts[2])
            and _is_table(reader, cos)
            and not _is_pair_of_tables(reader, halves)
        ):
            paired = halves.layout != "halves"
            return Rotation(halves, cos, sin, concat.outputs[0], paired, False, b_sign > 0, paired, concat.inputs[2:])
    return None


def _is_table(reader: Reader, name: str) -> bool:
    """Tells whether a value can be a cos or sin table.

    A layer's output cannot: a product with one is ordinary complex arithmetic, such as a mask on a spectrum.
    """
    return not any(
        path[-1].op in _LAYER_OPS
        for path in reader.upstream(name, TRANSPARENT_OPS | DATA_MOVEMENT_OPS | {"Add", "Concat"})
    )


def _is_pair_of_tables(reader: Reader, halves: Halves) -> bool:
    """Tells whether the halves are cos and sin stacked together.

    A complex product is symmetric, so the tables could otherwise be mistaken for the vector that they rotate.
    """
    through = TRANSPARENT_OPS | DATA_MOVEMENT_OPS | {"Mul", "Concat"}
    angles = {path[-1].op for path in reader.upstream(halves.whole, through)} >= {"Cos", "Sin"}
    return angles or reader.is_constant(halves.whole)


_Term = tuple[int, str, str]  # a sign and two factors


def _sums_of_products(reader: Reader, name: str) -> list[tuple[_Term, _Term]]:
    """Returns every way to read the value as the sum of two products."""
    if not (add := reader.maker(name, "Add", "Sub")) or not (left := _products(reader, add.inputs[0], 1)):
        return []
    right = _products(reader, add.inputs[1], -1 if add.op == "Sub" else 1)
    return [*product(left, right), *product(right, left)]


def _products(reader: Reader, name: str, sign: int) -> list[_Term]:
    outer, name = _split_sign(reader, name)
    if not (mul := reader.maker(name, "Mul")):
        return []
    (a_sign, a), (b_sign, b) = (_split_sign(reader, each) for each in mul.inputs)
    sign *= outer * a_sign * b_sign
    return [(sign, a, b), (sign, b, a)]


def _split_sign(reader: Reader, name: str) -> tuple[int, str]:
    """Returns the sign and the value behind a negation, whether that is Neg, Mul by -1 or Sub from 0."""
    node = reader.maker(name, "Neg", "Mul", "Sub")
    if node and node.op == "Neg":
        return -1, node.inputs[0]
    if node and node.op == "Sub" and reader.number(node.inputs[0]) == 0:
        return -1, node.inputs[1]
    if node and node.op == "Mul":
        for value, factor in both_operand_orders(node):
            if reader.number(factor) == -1:
                return -1, value
    return 1, name


def _as_match(reader: Reader, rotation: Rotation) -> Match:
    wider = widened(reader, rotation)
    x, output = wider or _outer_input_and_output(reader, rotation)
    block = reader.block(output, [x, rotation.cos, rotation.sin, *(() if wider else rotation.rest)])
    variant = "interleaved" if rotation.interleaved else "rotate-half" if rotation.full_tables else "half-products"
    variant += ", partial" if wider or rotation.rest else ""
    return Match("rotary_embedding", "decomposed", block.nodes, tuple(block.inputs.values()), (output,), variant)


def _outer_input_and_output(reader: Reader, rotation: Rotation) -> tuple[str, str]:
    """Returns the rotation's input and output, outside any Reshapes into pairs and back."""
    x, output = rotation.x.whole, rotation.output
    if rotation.x.paired and (to_pairs := reader.maker(x, "Reshape")):
        x = reader.source(to_pairs.inputs[0])
    if rotation.output_paired and [user.op for user in reader.consumers(output)] == ["Reshape"]:
        output = reader.consumers(output)[0].outputs[0]
    return x, output


def widened(reader: Reader, rotation: Rotation) -> tuple[str, str] | None:
    """Returns the full input and output of a partial rotation, which rotates only the start of each vector."""
    x, output = _outer_input_and_output(reader, rotation)
    lead, width = cut_of(reader, x), rotation.x.width
    leads = lead and (lead.start, lead.step) == (0, 1) and width in (None, lead.stop)
    whole, stop = (lead.whole, lead.stop) if lead and leads else (x, width)
    joins = [(rotation.rest, output)] if rotation.rest else []
    for user in () if rotation.rest else reader.consumers(output):
        if user.op == "Concat" and reader.source(user.inputs[0]) == output and joined(reader, user):
            joins.append((user.inputs[1:], user.outputs[0]))
    for rest, joined_output in joins:
        cut = cut_of(reader, rest[0])
        if cut and len(rest) == 1 and (cut.whole, cut.start, cut.stop, cut.step) == (whole, stop, cut.size, 1):
            return whole, joined_output
    return None
