"""Recognises a decoder by its KV cache: inputs that are appended to, used in attention and returned as outputs."""

from dataclasses import dataclass

from rooflight.models.dim_names import is_placeholder
from rooflight.models.inputs.dataflow import MAX_LOOKBACK_NODES, NEARBY_VALUES, DataFlow, operand
from rooflight.models.inputs.roles import Role, RoleKind
from rooflight.records.graph import Node

Axis = tuple[str, int]  # an input's name, and one of its axes

# These ops update the cache themselves. Each maps an op and its past operand to the index of the present output.
_PRESENT_OUTPUT = {
    ("GroupQueryAttention", 3): 1,
    ("GroupQueryAttention", 4): 2,
    ("Attention", 4): 1,
    ("Attention", 5): 2,
}
_PRESENT_OUTPUT |= {("MultiHeadAttention", 6): 1, ("MultiHeadAttention", 7): 2, ("QAttention", 8): 1}
_PRESENT_OUTPUT |= {("DecoderMaskedMultiHeadAttention", 5): 1, ("DecoderMaskedMultiHeadAttention", 6): 2}
_ATTENTION_OPS = {"MatMul", "MatMulInteger", "Einsum", "Mul", "Attention", "MultiHeadAttention"}  # Mul scales the keys


@dataclass(frozen=True)
class Decoder:
    cache_pairs: dict[str, str]  # from each past input to its present output
    cached: tuple[Axis, ...]  # the axes whose size is the number of cached tokens
    new: tuple[Axis, ...]  # the axes whose size is the number of new tokens
    total: tuple[Axis, ...]  # the axes whose size is the sum of both
    fixed: dict[Axis, int]  # head counts and sizes, which an export may leave dynamic


def find_decoder(flow: DataFlow, roles: dict[str, Role]) -> Decoder | None:
    cache_pairs: dict[str, str] = {}
    cached: list[Axis] = []
    fixed: dict[Axis, int] = {}
    outputs = set(flow.graph.outputs)
    for name, role in roles.items():
        if (
            role.kind is RoleKind.DATA
            and len(flow.shape(name)) >= 3
            and (found := _find_cache_update(flow, name, outputs))
        ):
            node, axis, cache_pairs[name] = found
            cached.append((name, axis))
            if node.op == "GroupQueryAttention":
                fixed |= {(name, axis): size for axis, size in _head_sizes(flow, node).items()}
    others = {name: role for name, role in roles.items() if name not in cache_pairs and flow.shape(name)}
    tokens = _token_axis(flow, others)
    if not cache_pairs or tokens is None:
        return None
    new, total = [tokens], []
    states = (name for name, role in others.items() if role.kind is RoleKind.DATA and name != tokens[0])
    state_dims = {
        dim for name in states for dim in flow.shape(name) if isinstance(dim, str) and not is_placeholder(dim)
    }
    for name, role in others.items():
        rank = len(flow.shape(name))
        if role.kind is RoleKind.POSITIONS and not isinstance(flow.shape(name)[-1], int):
            new.append((name, rank - 1))
        elif (
            role.kind in (RoleKind.ONES, RoleKind.ZEROS) and rank >= 2 and not _is_encoder_mask(flow, name, state_dims)
        ):
            total.append((name, rank - 1))
            if rank > 2 and not isinstance(flow.shape(name)[-2], int):
                new.append((name, rank - 2))
    return Decoder(cache_pairs, tuple(cached), tuple(new), tuple(total), fixed)


def _find_cache_update(flow: DataFlow, name: str, outputs: set[str]) -> tuple[Node, int, str] | None:
    """Returns the node that appends to this input, the axis that grows, and the output that holds the result."""
    shape = flow.shape(name)
    for use in flow.uses(name):
        node, axis = use.node, len(shape) - 2
        if 0 < _PRESENT_OUTPUT.get(use.slot, 0) < len(node.outputs):
            extended = node.outputs[_PRESENT_OUTPUT[use.slot]]
        elif use.slot == ("Concat", 0) and _feeds_attention(flow, node):
            extended = node.outputs[0]
            if not use.transform.rearranged:
                axis = node.attributes.get("axis", axis) % len(shape)
            elif isinstance(shape[axis], int):
                axis += 1
            if isinstance(shape[axis], int):
                continue
        else:
            continue
        if present := next((each for each in flow.derived_values(extended, NEARBY_VALUES) if each in outputs), None):
            return node, axis, present
    return None


def _feeds_attention(flow: DataFlow, node: Node) -> bool:
    return any(use.node.op in _ATTENTION_OPS for use in flow.uses(node.outputs[0], NEARBY_VALUES))


def _token_axis(flow: DataFlow, roles: dict[str, Role]) -> Axis | None:
    """Returns the sequence axis of the ids with the largest vocabulary, or else that of the input embeddings."""
    if ids := [name for name, role in roles.items() if role.kind is RoleKind.INDICES]:
        name = max(ids, key=lambda each: roles[each].limit or 0)
        return name, min(1, len(flow.shape(name)) - 1)
    data = (name for name, role in roles.items() if role.kind is RoleKind.DATA and len(flow.shape(name)) >= 2)
    return next(((name, 2 if len(flow.shape(name)) == 4 else 1) for name in data), None)


def _is_encoder_mask(flow: DataFlow, name: str, state_dims: set[str]) -> bool:
    return flow.shape(name)[-1] in state_dims or "encoder" in name.lower() or "cross" in name.lower()


def _head_sizes(flow: DataFlow, node: Node) -> dict[int, int]:
    """Returns the sizes of a GroupQueryAttention cache's head count and head size axes."""
    heads, kv_heads = node.attributes.get("num_heads", 0), node.attributes.get("kv_num_heads", 0)
    packed = not operand(node, 1)
    width = _projection_width(flow, operand(node, 0))
    if not (heads and kv_heads and width):
        return {}
    return {1: kv_heads, 3: width // (heads + 2 * kv_heads if packed else heads)}


def _projection_width(flow: DataFlow, name: str) -> int | None:
    """Returns the last dimension of a projection's result."""
    for _ in range(MAX_LOOKBACK_NODES):
        node = flow.graph.producers.get(name)
        if (width := flow.size(name, -1)) or node is None:
            return width
        if node.op.startswith("MatMul"):
            return node.attributes.get("N") or flow.size(operand(node, 1), -1)
        name = operand(node, 0)
    return None
