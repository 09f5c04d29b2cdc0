"""Replaces unfused RMS norms and layer norms over the last axis with single ops."""

from collections import Counter
from dataclasses import dataclass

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


@dataclass(frozen=True)
class _Norm:
    op_type: str
    x: ir.Value
    weight: ir.Value | None
    bias: ir.Value | None
    epsilon: float
    output: ir.Value

    @property
    def dtype(self) -> ir.DataType:
        assert self.x.dtype is not None
        return self.x.dtype


class FuseNormsPass(ir.passes.InPlacePass):
    """Fuses x / sqrt(mean(x²) + epsilon) with the centering, weight and bias around it. It needs shapes."""

    def __init__(self) -> None:
        super().__init__()
        self.fused = Counter[str]()  # by the new op

    def call(self, model: ir.Model) -> ir.passes.PassResult:
        names = UniqueNames(model)
        for graph in list(model.graphs()):
            builder = NodeBuilder(model, graph, names, "/norm")
            for node in [node for node in graph if node.op_type in ("Mul", "Div", "Add")]:
                if node.graph and (norm := _folded_layer_norm(node) or _plain_norm(node)):
                    fused = builder.op(
                        norm.op_type,
                        norm.x,
                        norm.weight or builder.constant(np.ones(_width(norm.x), norm.dtype.numpy())),
                        *([norm.bias] if norm.bias else []),
                        name=name_beside(node, norm.op_type),
                        axis=-1,
                        epsilon=norm.epsilon,
                    )
                    builder.replace(norm.output, fused, node)
                    self.fused[norm.op_type] += 1
        RemoveUnusedNodesPass()(model)
        return ir.passes.PassResult(model, modified=bool(self.fused))


def _plain_norm(node: ir.Node) -> _Norm | None:
    """Returns the norm in which the node divides by the root of a mean square."""
    if node.op_type == "Add":
        return None
    for x, factor in both_orders(node)[: 1 if node.op_type == "Div" else 2]:
        found = _mean_square(_base(factor, 0.5 if node.op_type == "Div" else -0.5))
        if found and _are_equal(found[0], x) and (width := _width(x)):
            output, weight = _with_vector(node.outputs[0], "Mul", width)
            if uncentered := _uncentered(x):
                output, bias = _with_vector(output, "Add", width)
                return _Norm(LAYER_NORM, uncentered, weight, bias, found[1], output)
            return _Norm(RMS_NORM, x, weight, None, found[1], output)
    return None


def _folded_layer_norm(node: ir.Node) -> _Norm | None:
    """Returns the norm that the node ends, in Keras's form: x * scale + (bias - mean * scale)."""
    if node.op_type != "Add":
        return None
    scaled, shift = producer(node.inputs[0], "Mul"), producer(node.inputs[1], "Sub")
    scaled_mean = producer(shift.inputs[1], "Mul") if shift else None
    if not scaled or not shift or not scaled_mean:
        return None
    x, bias = operand(scaled, 0), operand(shift, 0)
    scale = producer(scaled.inputs[1], "Mul")
    if not scale or scaled_mean.inputs[1] is not scaled.inputs[1] or _averaged(operand(scaled_mean, 0)) is not x:
        return None
    found, weight, width = _mean_square(_base(scale.inputs[0], -0.5)), operand(scale, 1), _width(x)
    if not found or _uncentered(found[0]) is not x or not _is_vector(weight, width) or not _is_vector(bias, width):
        return None
    return _Norm(LAYER_NORM, x, weight, bias, found[1], node.outputs[0])


def _mean_square(value: ir.Value | None) -> tuple[ir.Value, float] | None:
    """Returns x and epsilon, if the value is mean(x²) + epsilon."""
    add = producer(value, "Add")
    for mean, constant in both_orders(add) if add else ():
        squared = _base(_averaged(mean), 2)
        if squared is not None and (epsilon := constant_number(constant)) is not None:
            return squared, epsilon
    return None


def _width(x: ir.Value) -> int:
    """Returns the size of the last axis, or 0 if that is dynamic or the fused ops do not take x's type."""
    width = dims(x)[-1] if dims(x) else None
    return width if isinstance(width, int) and x.dtype in _DTYPES else 0


def _is_vector(value: ir.Value, width: int) -> bool:
    tensor = constant_tensor(value)
    return tensor is not None and tensor.shape == (width,)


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
        if node and _is_vector(vector, width):
            return node.outputs[0], vector
    return value, None
