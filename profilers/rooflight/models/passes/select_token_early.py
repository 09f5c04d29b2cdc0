"""Computes the end of a transformer for one token only, where the model reads no other, as a classifier does."""

import numpy as np
import onnx_ir as ir

from rooflight.models.passes.fuse_norms import LAYER_NORM, RMS_NORM
from rooflight.models.passes.names import UniqueNames, name_beside
from rooflight.models.passes.queries import constant_number, dims, is_last_axis, operand

TOKEN_AXIS = 1  # of [batch, sequence, features]
_ELEMENTWISE = {"Add", "Sub", "Mul", "Div", "Pow", "Sqrt", "Erf", "Tanh", "Sigmoid", "Relu", "Gelu", "Cast", "Identity"}


class SelectTokenEarlyPass(ir.passes.InPlacePass):
    """Moves a Gather of one token ahead of the nodes that treat each token alone. It needs shapes."""

    def __init__(self) -> None:
        super().__init__()
        self.shortened_products = 0

    def call(self, model: ir.Model) -> ir.passes.PassResult:
        names = UniqueNames(model)
        for gather in [node for node in model.graph if _selects_one_token(node)]:
            nodes = _nodes_only_for(gather, model.graph)
            if products := sum(node.op_type == "MatMul" for node in nodes):
                _select_before(nodes, gather, model.graph, names)
                self.shortened_products += products
        return ir.passes.PassResult(model, modified=self.shortened_products > 0)


def _selects_one_token(node: ir.Node) -> bool:
    if node.op_type != "Gather" or node.attributes.get_int("axis") != TOKEN_AXIS:
        return False
    return len(dims(operand(node, 0))) == 3 and constant_number(node.inputs[1]) is not None


def _nodes_only_for(gather: ir.Node, graph: ir.Graph) -> list[ir.Node]:
    """Returns, in order, the token-wise nodes whose results reach nothing but the Gather."""
    length, found = dims(operand(gather, 0))[TOKEN_AXIS], {gather: None}
    for node in reversed(graph):
        output = node.outputs[0]
        readers = output.consumers()
        is_private = readers and all(reader in found for reader in readers) and not output.is_graph_output()
        if is_private and len(node.outputs) == 1 and _is_token_wise(node, length):
            found[node] = None
    return list(found)[:0:-1]


def _is_token_wise(node: ir.Node, length: object) -> bool:
    def has_tokens(value: ir.Value) -> bool:
        return len(dims(value)) == 3 and dims(value)[TOKEN_AXIS] == length

    if node.domain or not has_tokens(node.outputs[0]):
        return False
    inputs = [value for value in node.inputs if value is not None]
    if node.op_type == "MatMul":
        return has_tokens(inputs[0]) and len(dims(inputs[1])) == 2
    is_norm = node.op_type in (LAYER_NORM, RMS_NORM) and is_last_axis(node.attributes.get_int("axis", -1), inputs[0])
    if not is_norm and node.op_type not in _ELEMENTWISE:
        return False
    return all(has_tokens(value) or (value.shape is not None and len(dims(value)) <= 1) for value in inputs)


def _select_before(nodes: list[ir.Node], gather: ir.Node, graph: ir.Graph, names: UniqueNames) -> None:
    def index(array: list[float | None] | int) -> ir.Value:
        name = names.new("token_index")
        value = ir.val(name, const_value=ir.tensor(np.array(array, np.int64), name=name))
        graph.register_initializer(value)
        return value

    token = index([constant_number(gather.inputs[1])])
    made = {node.outputs[0] for node in nodes}
    selected: dict[ir.Value, ir.Value] = {}
    for node in nodes:
        for position, value in enumerate(node.inputs):
            if value is None or value in made or len(dims(value)) != 3:
                continue
            if value not in selected:
                name = names.new(name_beside(node, "SelectToken"))
                selected[value] = ir.Value(name=names.new(f"{name}_output"))
                select = ir.node("Gather", [value, token], {"axis": TOKEN_AXIS}, outputs=[selected[value]], name=name)
                select.metadata_props.update(gather.metadata_props)
                graph.insert_before(node, select)
            node.replace_input_with(position, selected[value])
    for value in made:
        value.shape = None
    gather.replace_input_with(1, index([0] if dims(operand(gather, 1)) else 0))
