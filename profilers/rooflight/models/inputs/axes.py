"""Infers what each dynamic axis of an input stands for, or the only size that the graph allows it."""

import math
import re
from typing import Literal

from rooflight.models.inputs.dataflow import DataFlow, Use, operand
from rooflight.models.inputs.roles import Role, RoleKind
from rooflight.records import elements
from rooflight.records.graph import Dim, Node

AxisMeaning = Literal["batch", "sequence", "image", "features", "frames", "audio"] | int

_CONV_WEIGHT_OPERAND = {"Conv": 1, "ConvInteger": 1, "FusedConv": 1, "ConvTranspose": 1, "QLinearConv": 3}
# The stem is the first few layers, which turn pixels or audio frames into a transformer's tokens.
_STEM_OPS = {"Transpose", "Reshape", "Flatten", "Concat", "Cast", "Add", "Mul", "Div", "Erf", "Gelu", "Relu", "Tanh"}
_MAX_STEM_NODES = 40
_NAME_HINTS: tuple[tuple[str, AxisMeaning], ...] = (
    ("batch", "batch"),
    ("height|width|^[hw]$", "image"),
    ("seq|token|time|length", "sequence"),
    ("channel", 3),
)


def declared_shape(flow: DataFlow, name: str, given: tuple[int, ...] | None) -> tuple[Dim, ...]:
    """Returns the shape that the model declares. If it has none, the rank comes from the given shape or the use."""
    if (shape := flow.graph.value(name).shape) is not None:
        return shape
    if given is not None:
        return (None,) * len(given)
    convolution = _first_convolution(flow.uses(name))
    if convolution is None:
        return (None, None)
    return (None,) * (len(_weight_shape(flow, convolution.node)) or 4)


def infer_axis_meanings(flow: DataFlow, name: str, shape: tuple[Dim, ...], role: Role) -> list[AxisMeaning]:
    """Returns a meaning for each axis. The ops that use the input take priority over the names of its dimensions."""
    uses = flow.uses(name)
    found: list[AxisMeaning] = ["batch" if axis == 0 else "sequence" for axis in range(len(shape))]
    if len(shape) == 1 and role.kind in (RoleKind.DATA, RoleKind.POSITIVE, RoleKind.INDICES, RoleKind.POSITIONS):
        found = ["sequence"]
    elif len(shape) == 4 and role.kind is RoleKind.DATA and (shape[1] == 3 or shape[3] == 3):
        found = ["batch", "image", "image", "image"]
    if len(shape) >= 3 and isinstance(shape[0], int) and shape[0] > 1 and any(_unstacks(flow, use) for use in uses):
        found[1] = "batch"
    for axis, dim in enumerate(shape):
        hinted = (
            meaning for pattern, meaning in _NAME_HINTS if isinstance(dim, str) and re.search(pattern, dim.lower())
        )
        found[axis] = next(hinted, found[axis])
    if shape and role.kind in (RoleKind.DATA, RoleKind.POSITIVE):
        for axis, meaning in (_convolution_axes(flow, shape, uses) or _last_axis(flow, name, len(shape), uses)).items():
            found[axis] = meaning
        if len(shape) == 3:
            found[:2] = _recurrent_axes(uses) or found[:2]
    return found


def _unstacks(flow: DataFlow, use: Use) -> bool:
    """Tells whether a node takes one of the states that are stacked along the first axis, as `h, c = state` does."""
    takes_one = use.slot == ("Gather", 0) and len(flow.data(use.other)) == 1
    return takes_one and use.node.attributes.get("axis", 0) == 0 and not use.transform.rearranged


def _recurrent_axes(uses: list[Use]) -> list[AxisMeaning]:
    """Returns the first two axes of a recurrent op's input, where the batch follows the time or the direction."""
    for use in uses:
        if use.node.op in ("LSTM", "GRU", "RNN") and not (
            use.transform.transposed or use.node.attributes.get("layout")
        ):
            return ["batch" if use.operand else "sequence", "batch"]
    return []


def _first_convolution(uses: list[Use]) -> Use | None:
    return next((use for use in uses if use.node.op in _CONV_WEIGHT_OPERAND and use.operand == 0), None)


def _weight_shape(flow: DataFlow, node: Node) -> tuple[int, ...]:
    shape = flow.shape(operand(node, _CONV_WEIGHT_OPERAND[node.op]))
    return tuple(size for size in shape if isinstance(size, int))


def _convolution_axes(flow: DataFlow, shape: tuple[Dim, ...], uses: list[Use]) -> dict[int, AxisMeaning]:
    use = _first_convolution(uses)
    if use is None or len(kernel := _weight_shape(flow, use.node)) < 3:
        return {}
    channels = kernel[0] if use.node.op == "ConvTranspose" else kernel[1] * use.node.attributes.get("group", 1)
    spatial = len(kernel) - 2
    if spatial == 1 and channels <= 2:
        return {1: channels, 2: "audio"} if len(shape) == 3 else {-1: "audio"}
    if len(shape) != len(kernel):
        return {}
    default_meaning: AxisMeaning = "features"
    if spatial == 1:
        default_meaning = "sequence"
    elif spatial == 2 and channels <= 3:
        default_meaning = "image"
    sizes = [_size_from_position_embedding(flow, use.node, spatial) or default_meaning] * spatial
    if spatial == 3:
        sizes[0] = "frames"
    concatenated = any(each.node.op == "Concat" for each in uses[: uses.index(use)])
    channel_axis: list[AxisMeaning] = [1 if concatenated else channels]
    channels_last = use.transform.transposed and shape[1] != channels
    return dict(enumerate([*sizes, *channel_axis] if channels_last else [*channel_axis, *sizes], start=1))


def _size_from_position_embedding(flow: DataFlow, first: Node, spatial: int) -> int | None:
    """Returns the input size that gives as many patches or frames as the position embedding has rows."""
    queue, seen = [(first, 1, 0)], {first.name}
    for node, stride, width in queue:
        if node.op in _CONV_WEIGHT_OPERAND:
            stride *= (node.attributes.get("strides") or [1])[0]
            width = next(iter(_weight_shape(flow, node)), 0)
        for table in node.inputs if node.op == "Add" else ():
            count = flow.size(table, -2) or 0
            if flow.graph.value(flow.origin(table)).constant and flow.size(table, -1) == width and count > 1:
                return stride * (count if spatial == 1 else math.isqrt(count))  # rounding down drops class tokens
        for consumer in flow.graph.consumers.get(node.outputs[0], ()):
            if (
                (consumer.op in _STEM_OPS or consumer.op in _CONV_WEIGHT_OPERAND)
                and consumer.name not in seen
                and len(seen) < _MAX_STEM_NODES
            ):
                seen.add(consumer.name)
                queue.append((consumer, stride, width))
    return None


def _last_axis(flow: DataFlow, name: str, rank: int, uses: list[Use]) -> dict[int, AxisMeaning]:
    if any(use.slot == ("STFT", 0) for use in uses):
        return {min(1, rank - 1): "audio"}
    for use in uses:
        if not use.transform.rearranged and (size := _expected_features(flow, use)):
            return {-1: size}
    waveform = elements.is_float(flow.graph.value(name).dtype) and re.search("audio|wav|pcm", name.lower())
    return {-1: "audio"} if waveform and rank <= 2 else {}


def _expected_features(flow: DataFlow, use: Use) -> int | None:
    """Returns the size of the last axis that this node's weights expect."""
    attributes = use.node.attributes
    match use.slot:
        case ("MatMul" | "MatMulInteger", 0):
            return flow.size(use.other, -2)
        case ("MatMulNBits", 0):
            return attributes.get("K")
        case ("Gemm", 0) if not attributes.get("transA"):
            return flow.size(use.other, 1 if attributes.get("transB") else 0)
        case ("LSTM" | "GRU" | "RNN" | "LayerNormalization" | "SimplifiedLayerNormalization" | "RMSNormalization", 0):
            return flow.size(use.other, -1)
        case ("LSTM" | "GRU" | "RNN", 5 | 6):
            return attributes.get("hidden_size")
        case ("Add" | "Sub" | "Mul" | "Div", _) if (flow.size(use.other, -1) or 0) > 1:
            return flow.size(use.other, -1)
    return None
