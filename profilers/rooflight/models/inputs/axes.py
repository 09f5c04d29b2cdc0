"""What each open axis of an input stands for, or the one size that the graph allows it."""

import math
import re
from typing import Literal

from rooflight.models.inputs.flow import Flow, Use, operand
from rooflight.models.inputs.roles import Kind, Role
from rooflight.records import elements
from rooflight.records.graph import Dim, Node

Meaning = Literal["batch", "sequence", "image", "features", "frames", "audio"] | int

# Where a convolution's weights are, among its operands.
_KERNELS = {"Conv": 1, "ConvInteger": 1, "FusedConv": 1, "ConvTranspose": 1, "QLinearConv": 3}
_STEM = {"Transpose", "Reshape", "Flatten", "Concat", "Cast", "Add", "Mul", "Div", "Erf", "Gelu", "Relu", "Tanh"}
_STEM_NODES = 40
_HINTS: tuple[tuple[str, Meaning], ...] = (
    ("batch", "batch"),
    ("height|width|^[hw]$", "image"),
    ("seq|token|time|length", "sequence"),
    ("channel", 3),
)


def declared_shape(flow: Flow, name: str, given: tuple[int, ...] | None) -> tuple[Dim, ...]:
    """If the model gives no rank, it is that of the given shape, or one that suits the input's use."""
    if (shape := flow.graph.value(name).shape) is not None:
        return shape
    if given is not None:
        return (None,) * len(given)
    convolution = _convolution(flow.uses(name))
    return (None,) * (len(_kernel(flow, convolution.node)) or 4 if convolution else 2)


def meanings(flow: Flow, name: str, shape: tuple[Dim, ...], role: Role) -> list[Meaning]:
    uses = flow.uses(name)
    found: list[Meaning] = ["batch" if axis == 0 else "sequence" for axis in range(len(shape))]
    if len(shape) == 1 and role.kind in (Kind.DATA, Kind.POSITIVE, Kind.INDICES, Kind.POSITIONS):
        found = ["sequence"]
    elif len(shape) == 4 and role.kind is Kind.DATA and (shape[1] == 3 or shape[3] == 3):
        found = ["batch", "image", "image", "image"]
    for axis, dim in enumerate(shape):
        hinted = (meaning for pattern, meaning in _HINTS if isinstance(dim, str) and re.search(pattern, dim.lower()))
        found[axis] = next(hinted, found[axis])
    if shape and role.kind in (Kind.DATA, Kind.POSITIVE):
        for axis, meaning in (_of_convolved(flow, shape, uses) or _of_last_axis(flow, name, len(shape), uses)).items():
            found[axis] = meaning
        if len(shape) == 3:
            found[:2] = _of_recurrent(uses) or found[:2]
    return found


def _of_recurrent(uses: list[Use]) -> list[Meaning]:
    """Recurrent ops put the batch second, after time or, for a state, after the direction."""
    for use in uses:
        if use.node.op in ("LSTM", "GRU", "RNN") and not (use.route.transposed or use.node.attributes.get("layout")):
            return ["batch" if use.operand else "sequence", "batch"]
    return []


def _convolution(uses: list[Use]) -> Use | None:
    return next((use for use in uses if use.node.op in _KERNELS and use.operand == 0), None)


def _kernel(flow: Flow, node: Node) -> tuple[int, ...]:
    shape = flow.shape(operand(node, _KERNELS[node.op]))
    return tuple(size for size in shape if isinstance(size, int))


def _of_convolved(flow: Flow, shape: tuple[Dim, ...], uses: list[Use]) -> dict[int, Meaning]:
    use = _convolution(uses)
    if use is None or len(kernel := _kernel(flow, use.node)) < 3:
        return {}
    channels = kernel[0] if use.node.op == "ConvTranspose" else kernel[1] * use.node.attributes.get("group", 1)
    spatial = len(kernel) - 2
    if spatial == 1 and channels <= 2:
        return {1: channels, 2: "audio"} if len(shape) == 3 else {-1: "audio"}
    if len(shape) != len(kernel):
        return {}
    usual: Meaning = "sequence" if spatial == 1 else "image" if channels <= 3 and spatial == 2 else "features"
    sizes = [_side_for_positions(flow, use.node, spatial) or usual] * spatial
    if spatial == 3:
        sizes[0] = "frames"
    concatenated = any(each.node.op == "Concat" for each in uses[: uses.index(use)])
    depth: list[Meaning] = [1 if concatenated else channels]
    return dict(enumerate([*sizes, *depth] if use.route.transposed and shape[1] != channels else [*depth, *sizes], 1))


def _side_for_positions(flow: Flow, first: Node, spatial: int) -> int | None:
    """A transformer adds one learned position to each patch or frame of its stem, which fixes the input's size."""
    queue, seen = [(first, 1, 0)], {first.name}
    for node, stride, width in queue:
        if node.op in _KERNELS:
            stride, width = stride * (node.attributes.get("strides") or [1])[0], (*_kernel(flow, node), 0)[0]
        for table in node.inputs if node.op == "Add" else ():
            count = flow.size(table, -2) or 0
            if flow.graph.value(flow.origin(table)).constant and flow.size(table, -1) == width and count > 1:
                return stride * (count if spatial == 1 else math.isqrt(count))  # the root drops class tokens
        for later in flow.graph.consumers.get(node.outputs[0], ()):
            if (later.op in _STEM or later.op in _KERNELS) and later.name not in seen and len(seen) < _STEM_NODES:
                seen.add(later.name)
                queue.append((later, stride, width))
    return None


def _of_last_axis(flow: Flow, name: str, rank: int, uses: list[Use]) -> dict[int, Meaning]:
    if any(use.slot == ("STFT", 0) for use in uses):
        return {min(1, rank - 1): "audio"}
    for use in uses:
        if not use.route.rearranged and (size := _features(flow, use)):
            return {-1: size}
    waveform = elements.is_float(flow.graph.value(name).dtype) and re.search("audio|wav|pcm", name.lower())
    return {-1: "audio"} if waveform and rank <= 2 else {}


def _features(flow: Flow, use: Use) -> int | None:
    """The size of the last axis that this node's weights expect."""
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
