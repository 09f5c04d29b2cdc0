"""Infers what each input is for. The graph's structure decides, and a name is used only where that is not enough."""

import math
import re
from dataclasses import dataclass
from enum import Enum, auto

from rooflight.models.inputs.dataflow import NEARBY_VALUES, DataFlow, Use, operand
from rooflight.records import elements


class RoleKind(Enum):
    DATA = auto()
    POSITIVE = auto()  # the operand of a square root or a logarithm, or a divisor
    EMBEDDING = auto()  # a speaker or style vector that accompanies token ids
    INDICES = auto()
    POSITIONS = auto()
    ONES = auto()  # a mask that keeps everything, a scale, a repeat count
    ZEROS = auto()  # a mask that is added or that marks padding, a start, an axis
    LENGTH = auto()  # of the whole sequence
    LAST_POSITION = auto()  # in the whole sequence
    CACHED_LENGTH = auto()  # the number of cached tokens
    COUNT = auto()  # of loop iterations, or of items to make or keep
    NEW_SHAPE = auto()
    SWITCH = auto()
    CHOICE = auto()  # one of the constants that it is compared with


@dataclass(frozen=True)
class Role:
    kind: RoleKind
    limit: int | None = None  # indices and positions must be less than this
    candidates: tuple[float | str, ...] = ()


_OPERANDS_BY_ROLE = {
    RoleKind.POSITIONS: {("RotaryEmbedding", 1), ("RotaryEmbedding", 3), ("GroupQueryAttention", 9)},
    RoleKind.LAST_POSITION: {("GroupQueryAttention", 5)},
    RoleKind.LENGTH: {("GroupQueryAttention", 6), ("ReverseSequence", 1), ("LSTM", 4), ("GRU", 4), ("RNN", 4)}
    | {("Range", 1), ("Slice", 2)},
    RoleKind.COUNT: {("Loop", 0), ("ConstantOfShape", 0), ("OneHot", 1), ("NonMaxSuppression", 2)},
    RoleKind.NEW_SHAPE: {("Reshape", 1)},
    RoleKind.ONES: {("Expand", 1), ("Tile", 1), ("TopK", 1), ("Range", 2), ("Slice", 4), ("Resize", 2)}
    | {("EmbedLayerNormalization", 7), ("Attention", 3), ("MultiHeadAttention", 4)},
    RoleKind.ZEROS: {("Slice", 1), ("Slice", 3), ("Pad", 1), ("Range", 0), ("CumSum", 1), ("Unsqueeze", 1)},
}
# Maps an op and its indices operand to the operand that holds the table.
_TABLE_OPERAND = {(op, 1): 0 for op in ("Gather", "GatherElements", "GatherBlockQuantized", "ScatterElements")}
_TABLE_OPERAND |= {(op, 1): 0 for op in ("GatherND", "ScatterND", "ArrayFeatureExtractor")}
_TABLE_OPERAND |= {("EmbedLayerNormalization", ids): table for ids, table in ((0, 2), (1, 4), (8, 3))}
_TABLE_OPERAND |= {("RotaryEmbedding", 1): 2, ("RotaryEmbedding", 3): 1, ("GroupQueryAttention", 9): 7}
_COMPARISONS = {"Less", "LessOrEqual", "Greater", "GreaterOrEqual"}
_MASK_OPERANDS = {
    ("Sub", 1),
    ("Where", 0),
    ("And", 0),
    ("And", 1),
    ("Not", 0),
    ("CumSum", 0),
    ("ReduceSum", 0),
    ("Compress", 1),
}
_VOCABULARY_ATTRIBUTES = ("keys_", "cats_", "pool_", "classes_", "string_vocabulary", "int64_vocabulary")
_MAX_SETTING_ELEMENTS = 4  # a float input with no more elements than this is a setting, not data


def infer_roles(flow: DataFlow) -> dict[str, Role]:
    roles = {name: _infer_role(flow, name) for name in flow.graph.inputs}
    if any(role.kind is RoleKind.INDICES for role in roles.values()):
        for name, role in roles.items():
            shape, floating = flow.shape(name), elements.is_float(flow.graph.value(name).dtype)
            if role.kind is RoleKind.DATA and floating and len(shape) == 2 and isinstance(shape[1], int):
                roles[name] = Role(RoleKind.EMBEDDING)
    return roles


def _infer_role(flow: DataFlow, name: str) -> Role:
    value, uses = flow.graph.value(name), flow.uses(name)
    if value.kind == "map" or value.dtype == "string":
        return Role(RoleKind.CHOICE, candidates=_vocabulary(uses))
    shape = value.shape
    small = (
        shape is not None
        and len(shape) <= 1
        and all(isinstance(size, int) and size <= _MAX_SETTING_ELEMENTS for size in shape)
    )
    if value.dtype == "bool":
        if small:
            return Role(RoleKind.SWITCH)
        return Role(RoleKind.ZEROS if _name_matches(name, "pad") else RoleKind.ONES)
    if elements.is_float(value.dtype):
        return Role(_float_kind(flow, name, uses, small))
    return _integer_role(flow, name, uses, flat=shape is not None and len(shape) <= 1)


def _float_kind(flow: DataFlow, name: str, uses: list[Use], small: bool) -> RoleKind:
    if small:
        return RoleKind.ONES
    if _name_matches(name, "mask"):
        added = any(use.transform.scale > 0 and _is_added_to_scores(flow, use) for use in uses)
        return RoleKind.ZEROS if added else RoleKind.ONES
    positive = any(use.slot in {("Log", 0), ("Sqrt", 0), ("Reciprocal", 0), ("Div", 1)} for use in uses)
    return RoleKind.POSITIVE if positive else RoleKind.DATA


def _integer_role(flow: DataFlow, name: str, uses: list[Use], flat: bool) -> Role:
    slots = {use.slot for use in uses}
    limits = [_index_limit(flow, use) for use in uses if use.slot in _TABLE_OPERAND or use.slot == ("OneHot", 0)]
    limit = min(filter(None, limits), default=None)
    if flat and ("Attention", 3) in slots:  # in one dimension, its mask holds lengths
        return Role(RoleKind.LENGTH)
    kind = next((kind for kind, known in _OPERANDS_BY_ROLE.items() if slots & known), None)
    if kind and (not limits or kind is RoleKind.POSITIONS):
        return Role(kind, limit)
    if _name_matches(name, r"(^|[^a-z])pos(ition)?s?($|[^a-z])") or _feeds_sin_or_cos(flow, uses):
        return Role(RoleKind.POSITIONS, limit)
    if limits:
        return Role(RoleKind.INDICES, limit)
    if not flat and (_name_matches(name, "mask") or slots & _MASK_OPERANDS):
        return Role(RoleKind.ZEROS if _name_matches(name, "pad") else RoleKind.ONES)
    if flat and _name_matches(name, r"(past|cache).*len|offset"):
        return Role(RoleKind.CACHED_LENGTH)
    if flat and (
        _name_matches(name, r"len(gth)?s?($|[^a-z])") or any(_is_compared_with_range(flow, use) for use in uses)
    ):
        return Role(RoleKind.LENGTH)
    if candidates := _compared_constants(flow, uses) or _vocabulary(uses):
        return Role(RoleKind.CHOICE, candidates=candidates)
    return Role(RoleKind.ONES if flat else RoleKind.DATA)


def _index_limit(flow: DataFlow, use: Use) -> int | None:
    """Returns one more than the largest input value that is a valid index into the table."""
    node = use.node
    if node.op == "OneHot":
        rows = next(iter(flow.data(operand(node, 1))), None)
    elif node.op in ("GatherND", "ScatterND"):
        rows = min((size for size in flow.shape(node.inputs[0]) if isinstance(size, int)), default=None)
    else:
        axis: int = node.attributes.get("axis", -1 if node.op == "ArrayFeatureExtractor" else 0)
        rows = flow.size(operand(node, _TABLE_OPERAND[use.slot]), node.attributes.get("gather_axis", axis))
    last = (rows - 1 - use.transform.offset) / use.transform.scale if rows and use.transform.scale > 0 else math.inf
    return max(1, math.floor(last) + 1) if math.isfinite(last) else None


def _feeds_sin_or_cos(flow: DataFlow, uses: list[Use]) -> bool:
    products = [use.node for use in uses if use.node.op in ("MatMul", "Mul", "Einsum")]
    return any(use.node.op in ("Sin", "Cos") for node in products[:4] for use in flow.uses(node.outputs[0]))


def _is_added_to_scores(flow: DataFlow, use: Use) -> bool:
    if use.node.op == "Add" and not flow.data(use.other):
        return any(later.node.op == "Softmax" for later in flow.uses(use.node.outputs[0], NEARBY_VALUES))
    return use.slot in {("Attention", 3), ("Attention", 5), ("MultiHeadAttention", 5)}


def _is_compared_with_range(flow: DataFlow, use: Use) -> bool:
    """Detects `arange(n) < lengths`, which is how lengths become a mask."""
    name = use.other if use.node.op in _COMPARISONS else ""
    for _ in range(4):
        node = flow.graph.producers.get(flow.origin(name))
        if node is None or node.op not in ("Unsqueeze", "Expand", "Reshape", "Tile"):
            return node is not None and node.op == "Range"
        name = operand(node, 0)
    return False


def _compared_constants(flow: DataFlow, uses: list[Use]) -> tuple[float, ...]:
    found: list[float] = []
    for use in uses:
        if use.node.op in {"Equal", *_COMPARISONS} and (use.transform.scale, use.transform.offset) == (1, 0):
            steps = (0,) if use.node.op == "Equal" else (1, 0, -1)
            found += [constant + step for constant in flow.data(use.other) for step in steps]
    return tuple(dict.fromkeys(found))


def _vocabulary(uses: list[Use]) -> tuple[float | str, ...]:
    """Returns the keys that an ai.onnx.ml encoder knows."""
    attributes = (pair for use in uses for pair in use.node.attributes.items())
    return next(
        (tuple(keys) for name, keys in attributes if name.startswith(_VOCABULARY_ATTRIBUTES) and type(keys) is list), ()
    )


def _name_matches(name: str, pattern: str) -> bool:
    return re.search(pattern, name.lower()) is not None
