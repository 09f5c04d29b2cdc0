"""Puts QuantizeLinear and DequantizeLinear (QDQ) around the ops that runtimes then fuse into int8 kernels.

A matrix product takes int8 and gives floats, because a transformer's sums have outliers that one scale would ruin.
A convolution gives int8 too, and the pools and residual Adds that follow stay in it, so no step widens and narrows.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import onnx

from rooflight.models.dtypes.calibration import measure_ranges
from rooflight.models.dtypes.draft import Draft
from rooflight.models.dtypes.int8 import quantised, style_for
from rooflight.models.dtypes.layers import Layer, dequantised

_LARGEST_BIAS = 2**30  # leaves room in an int32 for the sum
Grid = tuple[float, int]  # an activation's scale and zero point
_Place = tuple[onnx.NodeProto, int]  # one input of a node


@dataclass
class _Chain:
    """The values that stay in int8 from one op to the next."""

    makers: dict[str, onnx.NodeProto] = field(default_factory=dict)  # by value
    activations: dict[str, onnx.NodeProto] = field(default_factory=dict)  # the Relu or Clip that a value comes through
    like: dict[str, str] = field(default_factory=dict)  # a value that is on another's grid


def quantise_statically(draft: Draft, layers: list[Layer]) -> int:
    """Gives the number of nodes that it converted."""
    chain = _find_chain(draft, {layer.node.name for layer in layers if layer.node.op_type == "Conv"})
    names = {*chain.makers, *(layer.node.input[0] for layer in layers)}
    ranges = measure_ranges(draft, sorted(names - chain.like.keys()))
    grids = {name: _grid(*ranges[chain.like.get(name, name)]) for name in names}
    narrowed: dict[str, str] = {}
    shared: dict[tuple[str, int, bytes], str] = {}
    readers = draft.readers()
    for layer in draft.tracked(layers):
        source = layer.node.input[0]
        _quantise_weights(draft, layer, _bias_place(draft, layer.node, readers), grids[source][0], shared)
        if source not in chain.makers:  # its other readers, such as a residual Add, keep the floats
            if source not in narrowed:
                narrowed[source] = draft.fresh(f"{source}_dequantized")
                _add_pair(draft, draft.before, layer.node, grids[source], source, narrowed[source])
            layer.node.input[0] = narrowed[source]
    for name, maker in chain.makers.items():
        if name in chain.activations:  # the grid ends where it does, which leaves it nothing to do
            maker.output[0] = name
            draft.remove(chain.activations[name])
        _add_pair(draft, draft.after, maker, grids[name], *draft.divert(maker, "float"))
    nodes = (*(layer.node for layer in layers), *chain.makers.values(), *chain.activations.values())
    return len({node.name for node in nodes})


def _find_chain(draft: Draft, convolutions: set[str]) -> _Chain:
    chain, readers, followers = _Chain(), draft.readers(), style_for(draft).followers
    clamps = {node.input[0]: node for node in draft.model.graph.node if _clamps_around_zero(draft, node)}
    for node in draft.model.graph.node:
        follows = node.op_type in followers and len(node.output) == 1 and chain.makers.keys() >= set(node.input)
        if follows or node.name in convolutions:
            result = node.output[0]
            if node.op_type == "MaxPool":
                chain.like[result] = chain.like.get(node.input[0], node.input[0])
            elif result in clamps and len(readers[result]) == 1:
                activation, result = clamps[result], clamps[result].output[0]
                chain.activations[result] = activation
            chain.makers[result] = node
    return chain


def _clamps_around_zero(draft: Draft, node: onnx.NodeProto) -> bool:
    if node.op_type == "Clip" and len(node.input) == 3 and draft.constants.keys() >= set(node.input[1:]):
        return bool(draft.read(node.input[1]) <= 0 <= draft.read(node.input[2]))
    return node.op_type == "Relu"


def _grid(low: float, high: float) -> Grid:
    scale = (high - low) / 255 if high - low > 1e-30 else 1.0
    return scale, round(-low / scale)


def _add_pair(
    draft: Draft, add: Callable[..., str], node: onnx.NodeProto, grid: Grid, source: str, result: str
) -> None:
    scale = draft.derive(source, "scale", np.array(grid[0], np.float32))
    zero = draft.derive(source, "zero", np.array(grid[1], np.uint8))
    integers = add(node, "QuantizeLinear", [source, scale, zero], draft.fresh(f"{source}_uint8"))
    add(node, "DequantizeLinear", [integers, scale, zero], result)


def _bias_place(draft: Draft, node: onnx.NodeProto, readers: dict[str, list[onnx.NodeProto | None]]) -> _Place | None:
    """Where a constant bias is read. ONNX Runtime makes a Gemm of a MatMul and an Add, in floats if the bias is."""
    places = [(node, 2)] if len(node.input) > 2 else []
    match readers.get(node.output[0]):
        case [add] if add and node.op_type == "MatMul" and add.op_type == "Add":
            places = [(add, 0), (add, 1)]
    return next(((reader, index) for reader, index in places if reader.input[index] in draft.constants), None)


def _quantise_weights(
    draft: Draft, layer: Layer, place: _Place | None, input_scale: float, shared: dict[tuple[str, int, bytes], str]
) -> None:
    weight = draft.read(layer.weight)
    bias = draft.read(place[0].input[place[1]]) if place else None
    if bias is not None and bias.shape != (weight.shape[layer.axis],):
        bias = None
    # A channel of tiny weights would get a scale at which its bias no longer fits.
    least_scale = 0 if bias is None else np.abs(bias) / _LARGEST_BIAS / input_scale
    integers, scales = quantised(weight, layer.axis, style_for(draft), least_scale)
    key = layer.weight, layer.axis, scales.tobytes()
    if key not in shared:
        shared[key] = dequantised(draft, layer.weight, integers, scales, layer.axis)
    layer.node.input[1] = shared[key]
    if place and bias is not None:
        (reader, index), bias_scales = place, np.asarray(scales * np.float32(input_scale))
        sums = np.rint(bias / bias_scales).astype(np.int32)
        reader.input[index] = dequantised(draft, reader.input[index], sums, bias_scales, 0)
