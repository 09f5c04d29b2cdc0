"""The small graph edits that the passes share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray
from onnx_ir.passes.common import LiftConstantsToInitializersPass, RemoveInitializersFromInputsPass

from rooflight.models.passes.names import UniqueNames
from rooflight.records import elements

MIN_IR_VERSION = 4  # Before it, every initializer had to be an input too.


class Builder:
    """Makes nodes and values under names that the model does not use yet, so that the user's names never change."""

    def __init__(self, model: ir.Model) -> None:
        self._names = UniqueNames(model)

    def name(self, stem: str) -> str:
        return self._names.new(stem)

    def value(self, source: ir.Value, suffix: str) -> ir.Value:
        """Returns a value that is named after `source`, for a new node to produce."""
        return ir.Value(name=self._names.new(f"{source.name}_{suffix}"))

    def constant(self, source: ir.Value, suffix: str, array: NDArray[Any]) -> ir.Value:
        """Adds an initializer that is named after `source`, and is in scope wherever `source` is."""
        value = self.value(source, suffix)
        value.const_value = ir.Tensor(np.asarray(array), name=value.name)
        graph_of(source).register_initializer(value)
        return value

    def node(self, op: str, inputs: Sequence[ir.Value | None], *outputs: ir.Value, **attributes: Any) -> ir.Node:
        """Returns a node that is named after its first output. The caller puts it in a graph."""
        return ir.node(op, inputs, attributes, outputs=outputs, name=self._names.new(f"{outputs[0].name}_{op}"))

    def restored_constant(self, source: ir.Value, op: str, inputs: Sequence[ir.Value], **attributes: Any) -> ir.Value:
        """Adds a node that computes the constant `source` from other constants, and returns its output."""
        restored = self.value(source, "restored")
        graph_of(source)[0].prepend(self.node(op, inputs, restored, **attributes))
        return restored

    def take_name(self, value: ir.Value, suffix: str) -> ir.Value:
        """Returns a value, for a new node to produce, that takes over the name and declared type of `value`.

        It also replaces `value` among the graph's outputs. `value` gets `suffix` added to its name.
        """
        successor = ir.Value(
            name=value.name,
            type=value.type,
            shape=value.shape,
            doc_string=value.doc_string,
            metadata_props=dict(value.metadata_props),
        )
        value.name, value.type, value.shape = self._names.new(f"{value.name}_{suffix}"), None, None
        if value.is_graph_output():
            outputs = graph_of(value).outputs
            for index, output in enumerate(outputs):
                if output is value:
                    outputs[index] = successor
        return successor

    def take_over(self, value: ir.Value, suffix: str) -> ir.Value:
        """Does what `take_name` does, and also makes the consumers of `value` read the new value."""
        successor = self.take_name(value, suffix)
        value.replace_all_uses_with(successor)
        return successor


def lift_constants(model: ir.Model) -> None:
    """Makes every constant an initializer that no input can override, which is the form that the passes expect."""
    model.ir_version = max(model.ir_version, MIN_IR_VERSION)
    LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
    RemoveInitializersFromInputsPass()(model)


def remove_unused_constants(model: ir.Model) -> None:
    """Removes unused initializers. onnx-ir's own pass would also remove the user's nodes, and skips subgraphs."""
    for graph in model.graphs():
        for name, value in list(graph.initializers.items()):
            if not value.uses() and not value.is_graph_output():
                del graph.initializers[name]


def merge_into_producer(node: ir.Node) -> None:
    """Removes a node whose work the producer of its first input now does. That producer takes over its output."""
    result = node.outputs[0]
    ir.convenience.replace_nodes_and_values(graph_of(result), node, [node], [], [result], [input_of(node, 0)])


def set_inputs(node: ir.Node, inputs: Sequence[ir.Value | None]) -> None:
    node.resize_inputs(len(inputs))
    for index, value in enumerate(inputs):
        if node.inputs[index] is not value:
            node.replace_input_with(index, value)


def input_of(node: ir.Node, index: int) -> ir.Value:
    """Returns an input that the op requires."""
    value = node.inputs[index]
    if value is None:
        raise ValueError(f"node '{node.name}' lacks input {index}, which {node.op_type} requires")
    return value


def graph_of(value: ir.Value) -> ir.Graph:
    assert value.graph is not None
    return value.graph


def only_consumer(value: ir.Value) -> ir.Node | None:
    """Returns the node that reads `value`, if it is in the same graph and nothing else uses the value."""
    uses = list(value.uses())
    if len(uses) == 1 and not value.is_graph_output() and uses[0].node.graph is value.graph:
        return uses[0].node
    return None


def subgraphs(node: ir.Node) -> list[ir.Graph]:
    return [each.as_graph() for each in node.attributes.values() if each.type == ir.AttributeType.GRAPH]


def is_constant(value: ir.Value | None) -> bool:
    return value is not None and value.const_value is not None


def tensor_of(constant: ir.Value | None) -> ir.TensorProtocol:
    assert constant is not None and constant.const_value is not None
    return constant.const_value


def read(constant: ir.Value | None) -> NDArray[Any]:
    """Returns a constant's values, from the disk if that is where they are. The array must not be changed."""
    return tensor_of(constant).numpy()


def constant_dtype(constant: ir.Value) -> str | None:
    return elements.from_onnx(tensor_of(constant).dtype)
