"""Recognises a decoder by its KV cache: inputs that are extended, attended to and handed back."""

from dataclasses import dataclass

from rooflight.models.inputs.flow import Flow, operand
from rooflight.models.inputs.roles import Kind, Role
from rooflight.records.graph import Node

Axis = tuple[str, int]  # an input's name, and one of its axes

# For ops that extend a cache themselves: the output that holds each past operand's present.
_PRESENTS = {("GroupQueryAttention", 3): 1, ("GroupQueryAttention", 4): 2, ("Attention", 4): 1, ("Attention", 5): 2}
_PRESENTS |= {("MultiHeadAttention", 6): 1, ("MultiHeadAttention", 7): 2, ("QAttention", 8): 1}
_PRESENTS |= {("DecoderMaskedMultiHeadAttention", 5): 1, ("DecoderMaskedMultiHeadAttention", 6): 2}
_ATTENDING = {"MatMul", "MatMulInteger", "Einsum", "Mul", "Attention", "MultiHeadAttention"}  # Mul scales the keys


@dataclass(frozen=True)
class Decoder:
    pairs: dict[str, str]  # each past input's present output
    cached: tuple[Axis, ...]  # as long as the cache
    new: tuple[Axis, ...]  # as long as the new tokens
    total: tuple[Axis, ...]  # as long as both
    fixed: dict[Axis, int]  # head counts and sizes, which an export may leave open


def find_decoder(flow: Flow, roles: dict[str, Role]) -> Decoder | None:
    pairs: dict[str, str] = {}
    cached: list[Axis] = []
    fixed: dict[Axis, int] = {}
    outputs = set(flow.graph.outputs)
    for name, role in roles.items():
        if role.kind is Kind.DATA and len(flow.shape(name)) >= 3 and (found := _extension(flow, name, outputs)):
            node, axis, pairs[name] = found
            cached.append((name, axis))
            if node.op == "GroupQueryAttention":
                fixed |= {(name, axis): size for axis, size in _head_sizes(flow, node).items()}
    others = {name: role for name, role in roles.items() if name not in pairs and flow.shape(name)}
    tokens = _token_axis(flow, others)
    if not pairs or tokens is None:
        return None
    new, total = [tokens], []
    for name, role in others.items():
        rank = len(flow.shape(name))
        if role.kind is Kind.POSITIONS and not isinstance(flow.shape(name)[-1], int):
            new.append((name, rank - 1))
        elif (
            role.kind in (Kind.ONES, Kind.ZEROS) and rank >= 2 and not _masks_an_encoder(flow, name, tokens[0], others)
        ):
            total.append((name, rank - 1))
            new += [(name, rank - 2)] if rank > 2 and not isinstance(flow.shape(name)[-2], int) else []
    return Decoder(pairs, tuple(cached), tuple(new), tuple(total), fixed)


def _extension(flow: Flow, name: str, outputs: set[str]) -> tuple[Node, int, str] | None:
    """The node that extends this input, the axis that grows, and the output that it becomes."""
    shape = flow.shape(name)
    for use in flow.uses(name):
        node, axis = use.node, len(shape) - 2
        if 0 < _PRESENTS.get(use.slot, 0) < len(node.outputs):
            extended = node.outputs[_PRESENTS[use.slot]]
        elif use.slot == ("Concat", 0) and any(each.node.op in _ATTENDING for each in flow.uses(node.outputs[0])):
            extended = node.outputs[0]
            if not use.route.rearranged:
                axis = node.attributes.get("axis", axis) % len(shape)
            elif isinstance(shape[axis], int):
                axis += 1
            if isinstance(shape[axis], int):
                continue
        else:
            continue
        if present := next((each for each in flow.reach(extended) if each in outputs), None):
            return node, axis, present
    return None


def _token_axis(flow: Flow, roles: dict[str, Role]) -> Axis | None:
    """That of the ids with the largest vocabulary, or else of the embeddings."""
    if ids := [name for name, role in roles.items() if role.kind is Kind.INDICES]:
        name = max(ids, key=lambda each: roles[each].limit or 0)
        return name, min(1, len(flow.shape(name)) - 1)
    data = (name for name, role in roles.items() if role.kind is Kind.DATA and len(flow.shape(name)) >= 2)
    return next(((name, 2 if len(flow.shape(name)) == 4 else 1) for name in data), None)


def _masks_an_encoder(flow: Flow, name: str, tokens: str, roles: dict[str, Role]) -> bool:
    length = flow.shape(name)[-1]
    states = (each for each, role in roles.items() if role.kind is Kind.DATA and each != tokens)
    shared = isinstance(length, str) and any(length in flow.shape(each) for each in states)
    return shared or "encoder" in name.lower() or "cross" in name.lower()


def _head_sizes(flow: Flow, node: Node) -> dict[int, int]:
    heads, kv_heads = node.attributes.get("num_heads", 0), node.attributes.get("kv_num_heads", 0)
    packed = not operand(node, 1)
    width = _width(flow, operand(node, 0))
    if not (heads and kv_heads and width):
        return {}
    return {1: kv_heads, 3: width // (heads + 2 * kv_heads if packed else heads)}


def _width(flow: Flow, name: str) -> int | None:
    """The last dimension of a projection's result."""
    for _ in range(8):
        node = flow.graph.producers.get(name)
        if (width := flow.size(name, -1)) or node is None:
            return width
        if node.op.startswith("MatMul"):
            return node.attributes.get("N") or flow.size(operand(node, 1), -1)
        name = operand(node, 0)
    return None
