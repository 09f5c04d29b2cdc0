"""The nodes that multiply by a constant weight, which are the ones worth quantising."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray

from rooflight.models import walk
from rooflight.models.dtypes.draft import Draft, attribute
from rooflight.models.dtypes.narrowing import WIDE_FLOATS
from rooflight.models.dtypes.retype import widen
from rooflight.records import elements

PRODUCTS = ("MatMul", "Gemm")


class Layer(NamedTuple):
    node: onnx.NodeProto
    scope: int  # which graph it lies in; the main one is 0
    weight: str
    dtype: str  # the weight's, and so the activations'
    axis: int  # the weight's axis of output channels


def find_layers(draft: Draft, ops: Collection[str], takes: Collection[str] = ("float32",)) -> list[Layer]:
    """The graph goes to fp32 first if a layer is in a type that the recipe does not take."""
    _fold_weight_steps(draft, ops)
    if any(layer.dtype not in takes for layer in _layers(draft, ops)):
        widen(draft)
    return _layers(draft, ops)


def as_matmul(draft: Draft, layer: Layer) -> NDArray[np.float32]:
    """Makes a MatMul and an Add of a Gemm, and gives the weight as inputs by outputs."""
    node, weight = layer.node, draft.read(layer.weight).astype(np.float32, copy=False)
    if node.op_type == "Gemm":
        if any(node.input[2:]):
            product, result = draft.divert(node, "product")
            draft.after(node, "Add", [product, node.input[2]], result)
        node.op_type = "MatMul"
        node.ClearField("attribute")
        del node.input[2:]
    return weight if layer.axis else weight.T


def scaled(
    weight: NDArray[Any], axis: int | None, largest: float, least_scale: ArrayLike = 0
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The weight stretched to ±largest, channel by channel or as a whole, and the scales that undo that."""
    weight = weight.astype(np.float32, copy=False)
    others = tuple(index for index in range(weight.ndim) if index != axis)
    peaks = np.maximum(weight.max(others, keepdims=True), -weight.min(others, keepdims=True))
    scales = np.maximum(peaks.ravel() / largest, np.max(least_scale) if axis is None else least_scale)
    scales = np.where((scales > 1e-30) & np.isfinite(scales), scales, 1).astype(np.float32)
    stretched = weight / scales.reshape(peaks.shape)
    np.clip(stretched, -largest, largest, out=stretched)
    return stretched, scales.reshape(()) if axis is None else scales


def store(draft: Draft, name: str, narrow: NDArray[Any], scales: NDArray[Any]) -> list[str]:
    """Adds a symmetrically quantised form of the constant `name`. Gives its values, scales and zero points."""
    parts = {narrow.dtype.name: narrow, "scale": scales, "zero": np.zeros(scales.shape, narrow.dtype)}
    return [draft.derive(name, suffix, np.asarray(array)) for suffix, array in parts.items()]


def dequantised(draft: Draft, name: str, narrow: NDArray[Any], scales: NDArray[Any], axis: int) -> str:
    """The same behind a DequantizeLinear, whose output it gives."""
    per_channel = {"axis": axis} if scales.ndim else {}
    return draft.compute(name, "DequantizeLinear", store(draft, name, narrow, scales), **per_channel)


def _layers(draft: Draft, ops: Collection[str]) -> list[Layer]:
    found = []
    for scope, graph in enumerate(walk.graphs(draft.model.graph)):
        for node in graph.node:
            if _is_plain(node, ops) and (tensor := draft.constants.get(node.input[1])) and all(tensor.dims):
                dtype = elements.from_onnx(tensor.data_type)
                if dtype in WIDE_FLOATS and (len(tensor.dims) == 2 or node.op_type not in PRODUCTS):
                    axis = 0 if node.op_type == "Conv" or attribute(node, "transB") else 1
                    found.append(Layer(node, scope, tensor.name, dtype, axis))
    return found


def _is_plain(node: onnx.NodeProto, ops: Collection[str]) -> bool:
    unscaled = attribute(node, "alpha", 1) == attribute(node, "beta", 1) == 1 and not attribute(node, "transA")
    return node.op_type in ops and node.domain in ("", "ai.onnx") and unscaled


def _fold_weight_steps(draft: Draft, ops: Collection[str]) -> None:
    """Works out the weights that reach a layer through Identity, Cast or Transpose, as a tied embedding does."""
    steps = {node.output[0]: node for node in draft.nodes() if node.op_type in ("Identity", "Cast", "Transpose")}
    folded: dict[str, str | None] = {}

    def fold(name: str) -> str | None:
        if name in steps and name not in folded:
            source = fold(steps[name].input[0])
            folded[name] = source and draft.derive(source, "folded", _step(steps[name], draft.read(source)))
        return name if name in draft.constants else folded.get(name)

    for node in draft.nodes():
        if _is_plain(node, ops):
            node.input[1:] = [fold(name) or name for name in node.input[1:]]
    while folded and (unread := [name for name in folded.keys() - draft.readers().keys() if folded.pop(name)]):
        for name in unread:
            draft.remove(steps[name])
        draft.settle()


def _step(node: onnx.NodeProto, array: NDArray[Any]) -> NDArray[Any]:
    if node.op_type == "Cast":
        return array.astype(onnx.helper.tensor_dtype_to_np_dtype(attribute(node, "to")))
    return array.transpose(attribute(node, "perm")) if node.op_type == "Transpose" else array
