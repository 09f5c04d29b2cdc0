"""What an input is for. The graph's structure decides; a name only settles what that leaves open."""

import math
import re
from dataclasses import dataclass
from enum import Enum, auto

from rooflight.models.inputs.flow import Flow, Use, operand
from rooflight.records import elements


class Kind(Enum):
    DATA = auto()
    POSITIVE = auto()  # under a root or a logarithm, or a divisor
    EMBEDDING = auto()  # a speaker's or a style's, beside token ids
    INDICES = auto()
    POSITIONS = auto()
    ONES = auto()  # a mask that keeps everything, a scale, a repeat count
    ZEROS = auto()  # a mask that is added or that marks padding, a start, an axis
    LENGTH = auto()  # of the whole sequence
    LAST = auto()  # the last position in it
    CACHED = auto()  # the number of cached tokens
    COUNT = auto()  # of trips, or of items to make or keep
    NEW_SHAPE = auto()
    SWITCH = auto()
    CHOICE = auto()  # one of the constants that it is compared with


@dataclass(frozen=True)
class Role:
    kind: Kind
    limit: int | None = None  # indices and positions lie under it
    candidates: tuple[float | str, ...] = ()


_BY_SLOT = {
    Kind.POSITIONS: {("RotaryEmbedding", 1), ("RotaryEmbedding", 3), ("GroupQueryAttention", 9)},
    Kind.LAST: {("GroupQueryAttention", 5)},
    Kind.LENGTH: {("GroupQueryAttention", 6), ("ReverseSequence", 1), ("LSTM", 4), ("GRU", 4), ("RNN", 4)}
    | {("Range", 1), ("Slice", 2)},
    Kind.COUNT: {("Loop", 0), ("ConstantOfShape", 0), ("OneHot", 1), ("NonMaxSuppression", 2)},
    Kind.NEW_SHAPE: {("Reshape", 1)},
    Kind.ONES: {("Expand", 1), ("Tile", 1), ("TopK", 1), ("Range", 2), ("Slice", 4), ("Resize", 2)}
    | {("EmbedLayerNormalization", 7), ("Attention", 3), ("MultiHeadAttention", 4)},
    Kind.ZEROS: {("Slice", 1), ("Slice", 3), ("Pad", 1), ("Range", 0), ("CumSum", 1), ("Unsqueeze", 1)},
}
# Where indices are used, and which operand is their table.
_TABLES = {(op, 1): 0 for op in ("Gather", "GatherElements", "GatherBlockQuantized", "ScatterElements")}
_TABLES |= {(op, 1): 0 for op in ("GatherND", "ScatterND", "ArrayFeatureExtractor")}
_TABLES |= {("EmbedLayerNormalization", ids): table for ids, table in ((0, 2), (1, 4), (8, 3))}
_TABLES |= {("RotaryEmbedding", 1): 2, ("RotaryEmbedding", 3): 1, ("GroupQueryAttention", 9): 7}
_COMPARISONS = {"Less", "LessOrEqual", "Greater", "GreaterOrEqual"}
_MASKING = {
    ("Sub", 1),
    ("Where", 0),
    ("And", 0),
    ("And", 1),
    ("Not", 0),
    ("CumSum", 0),
    ("ReduceSum", 0),
    ("Compress", 1),
}
_VOCABULARIES = ("keys_", "cats_", "pool_", "classes_", "string_vocabulary", "int64_vocabulary")
_FEW = 4  # a float input of so few elements is a setting, not data


def roles_of(flow: Flow) -> dict[str, Role]:
    roles = {name: _role(flow, name) for name in flow.graph.inputs}
    if any(role.kind is Kind.INDICES for role in roles.values()):
        for name, role in roles.items():
            shape, floating = flow.shape(name), elements.is_float(flow.graph.value(name).dtype)
            if role.kind is Kind.DATA and floating and len(shape) == 2 and isinstance(shape[1], int):
                roles[name] = Role(Kind.EMBEDDING)
    return roles


def _role(flow: Flow, name: str) -> Role:
    value, uses = flow.graph.value(name), flow.uses(name)
    if value.kind == "map" or value.dtype == "string":
        return Role(Kind.CHOICE, candidates=_vocabulary(uses))
    shape = value.shape
    small = shape is not None and len(shape) <= 1 and all(isinstance(size, int) and size <= _FEW for size in shape)
    if value.dtype == "bool":
        return Role(Kind.SWITCH if small else Kind.ZEROS if _hints(name, "pad") else Kind.ONES)
    if elements.is_float(value.dtype):
        return Role(_float_kind(flow, name, uses, small))
    return _integer_role(flow, name, uses, flat=shape is not None and len(shape) <= 1)


def _float_kind(flow: Flow, name: str, uses: list[Use], small: bool) -> Kind:
    if small:
        return Kind.ONES
    if _hints(name, "mask"):
        added = any(use.route.scale > 0 and _is_added_to_scores(flow, use) for use in uses)
        return Kind.ZEROS if added else Kind.ONES
    positive = any(use.slot in {("Log", 0), ("Sqrt", 0), ("Reciprocal", 0), ("Div", 1)} for use in uses)
    return Kind.POSITIVE if positive else Kind.DATA


def _integer_role(flow: Flow, name: str, uses: list[Use], flat: bool) -> Role:
    slots = {use.slot for use in uses}
    limits = [_limit(flow, use) for use in uses if use.slot in _TABLES or use.slot == ("OneHot", 0)]
    limit = min(filter(None, limits), default=None)
    if flat and ("Attention", 3) in slots:  # in one dimension, its mask holds lengths
        return Role(Kind.LENGTH)
    kind = next((kind for kind, known in _BY_SLOT.items() if slots & known), None)
    if kind and (not limits or kind is Kind.POSITIONS):
        return Role(kind, limit)
    if _hints(name, r"(^|[^a-z])pos(ition)?s?($|[^a-z])") or _becomes_angles(flow, uses):
        return Role(Kind.POSITIONS, limit)
    if limits:
        return Role(Kind.INDICES, limit)
    if not flat and (_hints(name, "mask") or slots & _MASKING):
        return Role(Kind.ZEROS if _hints(name, "pad") else Kind.ONES)
    if flat and _hints(name, r"(past|cache).*len|offset"):
        return Role(Kind.CACHED)
    if flat and (_hints(name, r"len(gth)?s?($|[^a-z])") or any(_bounds_a_range(flow, use) for use in uses)):
        return Role(Kind.LENGTH)
    if candidates := _compared_constants(flow, uses) or _vocabulary(uses):
        return Role(Kind.CHOICE, candidates=candidates)
    return Role(Kind.ONES if flat else Kind.DATA)


def _limit(flow: Flow, use: Use) -> int | None:
    """One more than the largest input that stays inside the table."""
    node = use.node
    if node.op == "OneHot":
        rows = next(iter(flow.data(operand(node, 1))), None)
    elif node.op in ("GatherND", "ScatterND"):
        rows = min((size for size in flow.shape(node.inputs[0]) if isinstance(size, int)), default=None)
    else:
        axis: int = node.attributes.get("axis", -1 if node.op == "ArrayFeatureExtractor" else 0)
        rows = flow.size(operand(node, _TABLES[use.slot]), node.attributes.get("gather_axis", axis))
    last = (rows - 1 - use.route.offset) / use.route.scale if rows and use.route.scale > 0 else math.inf
    return max(1, math.floor(last) + 1) if math.isfinite(last) else None


def _becomes_angles(flow: Flow, uses: list[Use]) -> bool:
    products = [use.node for use in uses if use.node.op in ("MatMul", "Mul", "Einsum")]
    return any(use.node.op in ("Sin", "Cos") for node in products[:4] for use in flow.uses(node.outputs[0]))


def _is_added_to_scores(flow: Flow, use: Use) -> bool:
    if use.node.op == "Add":
        return any(later.node.op == "Softmax" for later in flow.uses(use.node.outputs[0]))
    return use.slot in {("Attention", 3), ("Attention", 5), ("MultiHeadAttention", 5)}


def _bounds_a_range(flow: Flow, use: Use) -> bool:
    """`arange(n) < lengths` is how lengths become a mask."""
    name = use.other if use.node.op in _COMPARISONS else ""
    for _ in range(4):
        node = flow.graph.producers.get(flow.origin(name))
        if node is None or node.op not in ("Unsqueeze", "Expand", "Reshape", "Tile"):
            return node is not None and node.op == "Range"
        name = operand(node, 0)
    return False


def _compared_constants(flow: Flow, uses: list[Use]) -> tuple[float, ...]:
    found: list[float] = []
    for use in uses:
        if use.node.op in {"Equal", *_COMPARISONS} and (use.route.scale, use.route.offset) == (1, 0):
            steps = (0,) if use.node.op == "Equal" else (1, 0, -1)
            found += [constant + step for constant in flow.data(use.other) for step in steps]
    return tuple(dict.fromkeys(found))


def _vocabulary(uses: list[Use]) -> tuple[float | str, ...]:
    """The keys that an ai.onnx.ml encoder knows."""
    attributes = (pair for use in uses for pair in use.node.attributes.items())
    return next((tuple(keys) for name, keys in attributes if name.startswith(_VOCABULARIES) and type(keys) is list), ())


def _hints(name: str, pattern: str) -> bool:
    return re.search(pattern, name.lower()) is not None
