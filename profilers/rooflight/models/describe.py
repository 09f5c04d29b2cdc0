"""Turns a protobuf model into a `Graph`."""

import math
from typing import Any

import numpy as np
import onnx

from rooflight.models.origins import Origins, with_modules_from_weights
from rooflight.models.weights import extent
from rooflight.records import elements
from rooflight.records.graph import Body, Dim, Graph, Node, Value

SMALL_SIZE = 16  # constants up to this many elements keep their values
MAX_ATTRIBUTE_LENGTH = 64  # longer lists, such as a tree ensemble's, are weights; only their length is kept


def describe(model: onnx.ModelProto) -> Graph:
    nodes: list[Node] = []
    values: dict[str, Value] = {}
    origins = Origins()
    body = _flatten(model.graph, None, nodes, values, origins)
    inputs = tuple(name for name in body.inputs if not values[name].constant)
    # Before IR version 4 every initializer had to be listed, and runtimes still treat them as constants.
    listed_weights = tuple(name for name in body.inputs if values[name].constant and model.ir_version >= 4)
    opsets = {_domain(opset.domain): opset.version for opset in model.opset_import}
    nodes = with_modules_from_weights(nodes, values)
    return Graph(tuple(nodes), inputs, body.outputs, values, opsets, listed_weights, origins.stacks())


def _flatten(
    graph: onnx.GraphProto, parent: str | None, nodes: list[Node], values: dict[str, Value], origins: Origins
) -> Body:
    for info in (*graph.value_info, *graph.output, *graph.input):
        values[info.name] = _declared_value(info.type)
    for tensor in graph.initializer:
        values[tensor.name] = _constant(tensor)
    for sparse in graph.sparse_initializer:
        values[sparse.values.name] = Value(
            elements.from_onnx(sparse.values.data_type), tuple(sparse.dims), constant=True
        )
    for node in graph.node:
        if node.op_type == "Constant" and node.attribute and node.output:
            values[node.output[0]] = _constant_node(node.attribute[0])
            continue
        bodies = {a.name: _flatten(a.g, node.name, nodes, values, origins) for a in node.attribute if a.HasField("g")}
        attributes = dict(_attribute(a) for a in node.attribute if a.name not in bodies)
        inputs, outputs = tuple(node.input), tuple(node.output)
        domain, origin = _domain(node.domain), origins.read(node)
        nodes.append(Node(node.name, node.op_type, inputs, outputs, domain, attributes, bodies, parent, *origin))
    return Body(tuple(info.name for info in graph.input), tuple(info.name for info in graph.output))


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _declared_value(declared: onnx.TypeProto) -> Value:
    match declared.WhichOneof("value"):
        case "tensor_type":
            tensor = declared.tensor_type
            shape = tuple(map(_dim, tensor.shape.dim)) if tensor.HasField("shape") else None
            return Value(elements.from_onnx(tensor.elem_type), shape)
        case "sequence_type":
            item = _declared_value(declared.sequence_type.elem_type)
            return Value(item.dtype, item.shape, "sequence")
        case "optional_type":
            item = _declared_value(declared.optional_type.elem_type)
            return Value(item.dtype, item.shape, "optional")
        case "map_type":
            item = _declared_value(declared.map_type.value_type)
            return Value(item.dtype, item.shape, "map")
    return Value()


def _dim(dim: onnx.TensorShapeProto.Dimension) -> Dim:
    if dim.HasField("dim_value") and dim.dim_value >= 0:
        return int(dim.dim_value)
    return dim.dim_param or None


def _constant(tensor: onnx.TensorProto) -> Value:
    dtype = elements.from_onnx(tensor.data_type)
    readable = math.prod(tensor.dims) <= SMALL_SIZE and dtype != "string" and dtype and not extent(tensor)
    data = small_data(onnx.numpy_helper.to_array(tensor)) if readable else None
    return Value(dtype, tuple(tensor.dims), constant=True, data=data)


def _constant_node(attribute: onnx.AttributeProto) -> Value:
    if attribute.HasField("t"):
        return _constant(attribute.t)
    if dtype := {"value_int": "int64", "value_float": "float32"}.get(attribute.name.removesuffix("s")):
        array = np.asarray(onnx.helper.get_attribute_value(attribute), dtype)
        return Value(dtype, array.shape, constant=True, data=small_data(array))
    return Value(constant=True)


def small_data(array: np.ndarray[Any, Any]) -> tuple[int | float, ...] | None:
    """Returns the array's values, if they are few, real and finite."""
    if array.size > SMALL_SIZE or array.dtype.kind in "OUSc":
        return None
    numbers = tuple(map(float if elements.is_float(array.dtype.name) else int, array.ravel().tolist()))
    return numbers if all(map(math.isfinite, numbers)) else None


def _attribute(attribute: onnx.AttributeProto) -> tuple[str, Any]:
    value = onnx.helper.get_attribute_value(attribute)
    if not isinstance(value, list):
        return attribute.name, _json_value(value)
    if len(value) > MAX_ATTRIBUTE_LENGTH:
        return f"{attribute.name}.length", len(value)
    return attribute.name, [_json_value(item) for item in value]


def _json_value(value: object) -> Any:
    match value:
        case bytes():
            return value[:1024].decode(errors="replace")
        case float() if not math.isfinite(value):
            return str(value)
        case int() | float():
            return value
        case onnx.TensorProto():
            data = _constant(value).data
            return data and list(data)
    return None
