"""Finds layers: the nodes that multiply by a constant weight, which are the ones worth quantizing."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from rooflight.models.dtypes import editing
from rooflight.models.dtypes.editing import Builder
from rooflight.models.dtypes.rounding import COMPUTE_FLOATS
from rooflight.records.ops import LINEAR_OPS

CONTRIB_DOMAIN = "com.microsoft"
_FOLDABLE_OPS = ("Identity", "Cast", "Transpose")


class Layer(NamedTuple):
    node: ir.Node
    weight: ir.Value
    dtype: str  # The weight and the activations share it.
    axis: int  # This is the weight's axis of output channels.

    @property
    def name(self) -> str:
        return str(self.node.name)

    @property
    def input_name(self) -> str:
        return str(editing.input_of(self.node, 0).name)

    @property
    def input_channels(self) -> int:
        return editing.tensor_of(self.weight).shape.numpy()[1 - self.axis]


def find_layers(model: ir.Model, ops: Collection[str], names: Collection[str] | None = None) -> list[Layer]:
    """Returns the layers among `ops`, those of the main graph first. `names` limits them to the nodes so named."""
    layers = []
    for graph in model.graphs():
        for node in graph:
            if (names is None or node.name in names) and (layer := _as_layer(node, ops)):
                layers.append(layer)
    return layers


def fold_weight_ops(model: ir.Model, ops: Collection[str]) -> None:
    """Computes the weights that reach one of `ops` through Identity, Cast or Transpose, as a tied embedding does."""
    builder = Builder(model)
    folded: dict[ir.Value, ir.Value] = {}
    bypassed: set[ir.Node] = set()
    for node in model.graph.all_nodes():
        if not _is_unscaled(node, ops):
            continue
        for index, value in enumerate(node.inputs[1:], start=1):
            if value is None or not (steps := _steps_from_constant(value)):
                continue
            if value not in folded:
                source = editing.input_of(steps[0], 0)
                folded[value] = builder.constant(source, "folded", _evaluate(steps, editing.read(source)))
            node.replace_input_with(index, folded[value])
            bypassed.update(steps)
    for node in reversed([node for node in model.graph.all_nodes() if node in bypassed]):
        result = node.outputs[0]
        if not result.uses() and not result.is_graph_output():
            editing.graph_of(result).remove(node, safe=True)
    editing.remove_unused_constants(model)


def gemm_to_matmul(builder: Builder, node: ir.Node) -> None:
    """Rewrites a Gemm as a MatMul and an Add. The caller must then give it the weight that `matmul_weight` returns."""
    if node.op_type != "Gemm":
        return
    if any(node.inputs[2:]):
        product = node.outputs[0]
        result = builder.take_over(product, "product")
        node.append(builder.node("Add", [product, node.inputs[2]], result))
    node.op_type = "MatMul"
    node.attributes.clear()
    node.resize_inputs(2)


def bias_add(node: ir.Node) -> ir.Node | None:
    """Returns the Add of a constant vector that alone reads a MatMul's output."""
    consumer = editing.only_consumer(node.outputs[0])
    if node.op_type != "MatMul" or consumer is None or consumer.op_type != "Add":
        return None
    constants = [editing.tensor_of(value) for value in consumer.inputs if editing.is_constant(value)]
    return consumer if any(len(each.shape) == 1 for each in constants) else None


def matmul_weight(layer: Layer) -> NDArray[np.float32]:
    """Returns the weight of a MatMul or Gemm, with a row for each input channel."""
    weight = editing.read(layer.weight).astype(np.float32, copy=False)
    return weight if layer.axis == 1 else weight.T


def _as_layer(node: ir.Node, ops: Collection[str]) -> Layer | None:
    if not _is_unscaled(node, ops) or not editing.is_constant(node.inputs[1]):
        return None
    weight = editing.input_of(node, 1)
    tensor, dtype = editing.tensor_of(weight), editing.constant_dtype(weight)
    if dtype not in COMPUTE_FLOATS or tensor.size == 0 or (node.op_type in LINEAR_OPS and len(tensor.shape) != 2):
        return None
    return Layer(node, weight, dtype, axis=0 if node.op_type == "Conv" or node.attributes.get_int("transB") else 1)


def _is_unscaled(node: ir.Node, ops: Collection[str]) -> bool:
    """Says whether the node is one of `ops`, and neither scales its result nor transposes its first input."""
    if node.op_type not in ops or node.domain:
        return False
    attributes = node.attributes
    return attributes.get_float("alpha", 1) == attributes.get_float("beta", 1) == 1 and not attributes.get_int("transA")


def _steps_from_constant(value: ir.Value) -> list[ir.Node]:
    """Returns the foldable nodes that compute `value` from a constant, in order, or none if it is not so computed."""
    steps = []
    while (producer := value.producer()) is not None and producer.op_type in _FOLDABLE_OPS:
        steps.append(producer)
        value = editing.input_of(producer, 0)
    return steps[::-1] if editing.is_constant(value) else []


def _evaluate(steps: list[ir.Node], array: NDArray[Any]) -> NDArray[Any]:
    for node in steps:
        if node.op_type == "Cast":
            array = array.astype(ir.DataType(node.attributes["to"].as_int()).numpy())
        elif node.op_type == "Transpose":
            array = array.transpose(node.attributes.get_ints("perm"))
    return array
