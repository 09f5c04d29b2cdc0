"""Replaces unfused RMS norms and layer norms over the last axis with single ops."""

from collections import Counter

import numpy as np
import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass

from rooflight.models.passes.builder import NodeBuilder
from rooflight.models.passes.names import UniqueNames, name_beside
from rooflight.models.passes.queries import (
    axes_of,
    both_orders,
    constant_number,
    constant_tensor,
    dims,
    is_last_axis,
    only_consumer,
    operand,
    producer,
)

LAYER_NORM, RMS_NORM = "LayerNormalization", "SimplifiedLayerNormalization"
_DTYPES = (ir.DataType.FLOAT, ir.DataType.FLOAT16)


class FuseNormsPass(ir.passes.InPlacePass):
    """Fuses x / sqrt(mean(x²) + epsilon) with the centering, weight and bias around it. It needs shapes."""

    def __init__(self) -> None:
        super().__init__()
        self.fused = Counter[str]()  # by the new op

    def call(self, model: ir.Model) -> ir.passes.PassResult:
        names = UniqueNames(model)
        for graph in list(model.graphs()):
            builder = NodeBuilder(model, graph, names, "/norm")
            for node in [node for node in graph if node.op_type in ("Mul", "Div")]:
                if node.graph and (found := _normalized_input(node)) and (op_type := _fuse(builder, node, *found)):
                    self.fused[op_type] += 1
        RemoveUnusedNodesPass()(model)
        return ir.passes.PassResult(model, modified=bool(self.fused))


def _fuse(builder: NodeBuilder, division: ir.Node, x: ir.Value, epsilon: float) -> str | None:
    """Replaces the norm that ends with `division` or soon after it, and returns the new op's type."""
    width = dims(x)[-1] if dims(x) else None
    if not isinstance(width, int) or x.dtype is None or x.dtype not in _DTYPES:
        return None
    output, weight = _with_vector(division.outputs[0], "Mul", width)
    inputs = [x, weight or builder.constant(np.ones(width, x.dtype.numpy()))]
    op_type = RMS_NORM
    if uncentered := _uncentered(x):
        output, bias = _with_vector(output, "Add", width)
        op_type, inputs = LAYER_NORM, [uncentered, inputs[1], *([bias] if bias else [])]
    fused = builder.op(op_type, *inputs, name=name_beside(division, op_type), axis=-1, epsilon=epsilon)
    builder.replace(output, fused, division)
    return op_type


def _normalized_input(node: ir.Node) -> tuple[ir.Value, float] | None:
    """Returns x and epsilon, if the node divides x by the root of its mean square."""
    for x, factor in both_orders(node)[: 1 if node.op_type == "Div" else 2]:
        radicand = _base(factor, 0.5) if node.op_type == "Div" else _base(factor, -0.5)
        add = producer(radicand, "Add")
        for mean, constant in both_orders(add) if add else ():
            squared, epsilon = _base(_averaged(mean), 2), constant_number(constant)
            if squared is not None and epsilon is not None and _are_equal(squared, x):
                return x, epsilon
    return None


def _base(value: ir.Value | None, exponent: float) -> ir.Value | None:
    """Returns what the value is this power of."""
    node = producer(value, "Pow", "Sqrt", "Mul", "Reciprocal", "Div")
    if node is None:
        return None
    first, last = operand(node, 0), operand(node, -1)
    match node.op_type:
        case "Pow" if constant_number(last) == exponent:
            return first
        case "Sqrt" if exponent == 0.5:
            return first
        case "Mul" if exponent == 2 and first is last:
            return first
        case "Reciprocal":
            return _base(first, -exponent)
        case "Div" if constant_number(first) == 1:
            return _base(last, -exponent)
    return None


def _averaged(value: ir.Value) -> ir.Value | None:
    """Returns what the value is the mean of, over the last axis."""
    node = producer(value, "ReduceMean")
    axes = axes_of(node) if node else None
    if not node or not axes or len(axes) != 1 or not node.attributes.get_int("keepdims", 1):
        return None
    return operand(node, 0) if is_last_axis(axes[0], operand(node, 0)) else None


def _uncentered(value: ir.Value) -> ir.Value | None:
    """Returns x, if the value is x - mean(x)."""
    sub = producer(value, "Sub")
    return operand(sub, 0) if sub and _averaged(operand(sub, 1)) is sub.inputs[0] else None


def _are_equal(a: ir.Value, b: ir.Value) -> bool:
    """Tells whether two values are one, or are x - mean(x) computed twice."""
    return a is b or (_uncentered(a) is not None and _uncentered(a) is _uncentered(b))


def _with_vector(value: ir.Value, op_type: str, width: int) -> tuple[ir.Value, ir.Value | None]:
    """Returns the next node's output and its constant, if it applies a vector to the value. Otherwise, the value."""
    node = only_consumer(value, op_type)
    for _, vector in both_orders(node) if node else ():
        if node and (tensor := constant_tensor(vector)) is not None and tensor.shape == (width,):
            return node.outputs[0], vector
    return value, None
