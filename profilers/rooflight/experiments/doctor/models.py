"""The models whose results are known in advance.

They have static shapes and only the commonest ops, in fp32, so that every provider should take them whole.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper, shape_inference

LAYER_OPS = ("Conv", "MaxPool", "MatMul", "Softmax")  # those of `layers` that no optimiser removes
LARGE_PRODUCT, SMALL_PRODUCT, BIAS_ADD = "large_product", "small_product", "bias_add"
TINY_OPS = tuple(f"tiny_{index}" for index in range(9))
ROW_LENGTH = 1024
_NARROW = 16  # the width of a chain's input and output


def layers() -> onnx.ModelProto:
    """A small convolutional classifier."""
    nodes = [
        _node("Conv", ["x", "filters"], "conv", pads=[1, 1, 1, 1]),
        _node("Relu", ["conv"], "relu"),
        _node("MaxPool", ["relu"], "pool", kernel_shape=[2, 2], strides=[2, 2]),
        _node("Flatten", ["pool"], "rows", axis=2),
        _node("MatMul", ["rows", "w"], "product"),
        _node("Add", ["product", "bias"], "logits"),
        _node("Softmax", ["logits"], "scores"),
    ]
    return _model(nodes, {"x": [1, 16, 32, 32]}, {"filters": [32, 16, 3, 3], "w": [256, 64], "bias": [64]}, ["scores"])


def known_ops(side: int, rows: int) -> onnx.ModelProto:
    """Square products of `side` and of half that, a bias added to so many rows, and ops that do next to nothing."""
    half = side // 2
    nodes = [
        _node("MatMul", ["large", "large_w"], LARGE_PRODUCT),
        _node("MatMul", ["small", "small_w"], SMALL_PRODUCT),
        _node("Add", ["rows", "bias"], BIAS_ADD),
        *(_node("Softmax", [source], name) for source, name in zip(("pair", *TINY_OPS), TINY_OPS, strict=False)),
    ]
    inputs = {"large": [side, side], "small": [half, half], "rows": [rows, ROW_LENGTH], "pair": [1, 2]}
    weights = {"large_w": [side, side], "small_w": [half, half], "bias": [ROW_LENGTH]}
    return _model(nodes, inputs, weights, [LARGE_PRODUCT, SMALL_PRODUCT, BIAS_ADD, TINY_OPS[-1]])


def chain(side: int, ops: Sequence[str]) -> onnx.ModelProto:
    """Applies `ops` in turn to a square. The input and the output are narrow, so that copying them costs little."""
    nodes = [_node("MatMul", ["x", "widening"], "square")]
    for index, op in enumerate(ops):
        weights = ["w"] if op == "MatMul" else []
        nodes.append(_node(op, [nodes[-1].name, *weights], f"step_{index}"))
    nodes.append(_node("MatMul", [nodes[-1].name, "narrowing"], "y"))
    shapes = {"widening": [_NARROW, side], "w": [side, side], "narrowing": [side, _NARROW]}
    return _model(nodes, {"x": [side, _NARROW]}, shapes, ["y"])


def product(side: int) -> onnx.ModelProto:
    return _model([_node("MatMul", ["x", "w"], "y")], {"x": [side, side]}, {"w": [side, side]}, ["y"])


def _node(op: str, inputs: Sequence[str], name: str, **attributes: Any) -> onnx.NodeProto:
    return helper.make_node(op, inputs, [name], name, **attributes)


def _model(
    nodes: Sequence[onnx.NodeProto],
    inputs: Mapping[str, Sequence[int]],
    weights: Mapping[str, Sequence[int]],
    outputs: Sequence[str],
) -> onnx.ModelProto:
    def declared(shapes: Mapping[str, Sequence[int] | None]) -> list[onnx.ValueInfoProto]:
        return [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in shapes.items()]

    graph = helper.make_graph(nodes, "doctor", declared(inputs), declared(dict.fromkeys(outputs)))
    graph.initializer.extend(_weight(name, shape) for name, shape in weights.items())
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    return shape_inference.infer_shapes(model)


def _weight(name: str, shape: Sequence[int]) -> onnx.TensorProto:
    """Its scale keeps values near 1 through a chain, clear of both denormals and fp16's overflow."""
    fan_in = math.prod(shape[1:]) if len(shape) > 2 else shape[0]
    values = np.random.default_rng(0).standard_normal(shape, np.float32) / np.float32(math.sqrt(fan_in))
    return numpy_helper.from_array(values, name)
