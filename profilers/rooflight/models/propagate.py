"""Infers types node by node, evaluating shape arithmetic on the way. ONNX's own inference stops at most of it."""

import math
from contextlib import suppress
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from rooflight.models.weights import extent

MAX_EVALUATED_ELEMENTS = 64
_SHAPE_OPS = {"Gather", "Slice", "Concat", "Squeeze", "Unsqueeze", "Reshape", "Cast", "Identity", "ConstantOfShape"}
_SHAPE_OPS |= {"Add", "Sub", "Mul", "Div", "Neg", "Min", "Max", "Floor", "Ceil", "Equal", "Where", "ReduceProd"}
# ONNX has no schema for these ONNX Runtime ops. Each one's first output has the type and shape of its first input.
_SAME_SHAPE_OPS = {"Gelu", "BiasGelu", "FastGelu", "QuickGelu", "RotaryEmbedding", "SkipLayerNormalization"}
_SAME_SHAPE_OPS |= {"SimplifiedLayerNormalization", "SkipSimplifiedLayerNormalization"}


def propagate_shapes(model: onnx.ModelProto) -> None:
    """Records in the main graph's `value_info` each shape that follows from the inputs' shapes."""
    graph = model.graph
    types = {info.name: info.type for info in (*graph.value_info, *graph.output, *graph.input)}
    types |= {each.name: helper.make_tensor_type_proto(each.data_type, each.dims) for each in graph.initializer}
    known = {each.name: each for each in graph.initializer if _is_small_and_loaded(each)}
    opsets = {opset.domain: opset.version for opset in model.opset_import}
    for node in graph.node:
        # An unknown or damaged op can fail in any way. Its shapes then stay as the model declares them.
        with suppress(Exception):
            is_same_shape = node.op_type in _SAME_SHAPE_OPS and node.domain in ("", "com.microsoft")
            if is_same_shape and _static_shape(types[node.input[0]]) is not None:
                types[node.output[0]] = types[node.input[0]]
            schema = onnx.defs.get_schema(node.op_type, opsets[node.domain], node.domain)
            given = {name: types[name] if name else onnx.TypeProto() for name in node.input}
            data = {name: known[name] for name in node.input if name in known}
            inferred = onnx.shape_inference.infer_node_outputs(
                schema, node, given, data, None, list(model.opset_import)
            )
            types |= {
                name: each for name, each in inferred.items() if name not in types or _static_shape(each) is not None
            }
            if (result := _evaluate(node, types, data, opsets)) is not None:
                known[node.output[0]] = numpy_helper.from_array(result, node.output[0])
    infos = [helper.make_value_info(name, types[name]) for node in graph.node for name in node.output if name in types]
    graph.ClearField("value_info")
    graph.value_info.extend(infos)
    for output in graph.output:
        output.type.CopyFrom(types[output.name])


def _is_small_and_loaded(tensor: onnx.TensorProto) -> bool:
    return math.prod(tensor.dims) <= MAX_EVALUATED_ELEMENTS and not extent(tensor)


def _static_shape(declared: onnx.TypeProto) -> list[int] | None:
    tensor = declared.tensor_type
    fixed = tensor.HasField("shape") and all(dim.HasField("dim_value") for dim in tensor.shape.dim)
    return [dim.dim_value for dim in tensor.shape.dim] if fixed else None


def _evaluate(
    node: onnx.NodeProto, types: dict[str, onnx.TypeProto], data: dict[str, onnx.TensorProto], opsets: dict[str, int]
) -> NDArray[Any] | None:
    """Returns the node's output, if it is small and follows from shapes and constants."""
    from onnx.reference import ReferenceEvaluator  # slow to import

    attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    if node.op_type == "Shape" and (sizes := _static_shape(types[node.input[0]])) is not None:
        return np.array(sizes[attributes.get("start") : attributes.get("end")], np.int64)
    if (sizes := _static_shape(types[node.output[0]])) is None or math.prod(sizes) > MAX_EVALUATED_ELEMENTS:
        return None
    if node.op_type == "Constant":
        value = attributes.popitem()[1]
        return (
            numpy_helper.to_array(value)
            if isinstance(value, onnx.TensorProto) and _is_small_and_loaded(value)
            else np.array(value)
        )
    if node.op_type not in _SHAPE_OPS or any(name and name not in data for name in node.input):
        return None
    inputs, outputs = ([helper.make_empty_tensor_value_info(name) for name in names] for names in (data, node.output))
    evaluator = ReferenceEvaluator(helper.make_graph([node], "one", inputs, outputs), opsets)
    results: Any = evaluator.run(None, {name: numpy_helper.to_array(tensor) for name, tensor in data.items()})
    return np.asarray(results[0])
