"""Replaces an If with one of its branches, where the other cannot run on the shapes that reach it.

A runtime infers the shapes of both branches as it loads a model, and refuses the model if either is wrong.
"""

from collections.abc import Mapping

import onnx
import onnx_ir as ir

from rooflight.models.passes.names import UniqueNames, name_beside
from rooflight.models.passes.queries import constant_tensor
from rooflight.models.propagate import MAX_EVALUATED_ELEMENTS


class DropImpossibleBranchesPass(ir.passes.InPlacePass):
    """Inlines the only branch of an If that can run, and counts those Ifs. It needs shapes."""

    def __init__(self) -> None:
        super().__init__()
        self.dropped = 0

    def call(self, model: ir.Model) -> ir.passes.PassResult:
        names, before = UniqueNames(model), self.dropped
        # Inner ones come first, so that an If is still in the model when its turn comes.
        for node in reversed([node for node in model.graph.all_nodes() if node.op_type == "If"]):
            branches = [node.attributes[name].as_graph() for name in ("then_branch", "else_branch")]
            possible = [
                branch
                for branch in branches
                if not any(_has_wrong_shapes(each, model.opset_imports) for each in branch)
            ]
            if len(possible) == 1:
                _inline(node, possible[0], names)
                self.dropped += 1
        return ir.passes.PassResult(model, modified=self.dropped > before)


def _has_wrong_shapes(node: ir.Node, opsets: Mapping[str, int]) -> bool:
    inputs = {value.name or "": value for value in node.inputs if value is not None}
    has_body = any(attribute.type == ir.AttributeType.GRAPH for attribute in node.attributes.values())
    if has_body or not inputs or any(value.type is None for value in inputs.values()):
        return False
    types = {name: ir.serde.serialize_value(value).type for name, value in inputs.items()}
    tensors = {name: constant_tensor(value) for name, value in inputs.items()}
    data = {
        name: onnx.numpy_helper.from_array(tensor.numpy(), name)
        for name, tensor in tensors.items()
        if tensor is not None and tensor.size <= MAX_EVALUATED_ELEMENTS
    }
    try:
        schema = onnx.defs.get_schema(node.op_type, opsets[node.domain], node.domain)
        onnx.shape_inference.infer_node_outputs(schema, ir.serde.serialize_node(node), types, data)
    except onnx.shape_inference.InferenceError:
        return True
    except (onnx.defs.SchemaError, onnx.checker.ValidationError):
        pass  # ONNX does not know this op, or this use of it.
    return False


def _inline(node: ir.Node, branch: ir.Graph, names: UniqueNames) -> None:
    graph, nodes, results = node.graph, list(branch), list(branch.outputs)
    assert graph is not None
    branch.outputs.clear()
    branch.remove(nodes)
    for name in list(branch.initializers):
        graph.register_initializer(branch.initializers.pop(name))
    copies = [ir.node("Identity", [result], name=names.new(name_beside(node, "Identity"))) for result in results]
    outputs = [copy.outputs[0] for copy in copies]
    ir.convenience.replace_nodes_and_values(graph, node, [node], [*nodes, *copies], node.outputs, outputs)
