"""Answers what passes ask about onnx-ir values: their producers, consumers, sizes and constants."""

from collections.abc import Hashable
from typing import Any

import onnx_ir as ir
from numpy.typing import NDArray


def producer(value: ir.Value | None, *op_types: str) -> ir.Node | None:
    """Returns the node that makes the value, if it is one of these standard ops."""
    node = value.producer() if value is not None else None
    return node if node is not None and node.op_type in op_types and not node.domain else None


def operand(node: ir.Node, index: int) -> ir.Value:
    """Returns an input that the op requires."""
    value = node.inputs[index]
    assert value is not None
    return value


def constant_tensor(value: ir.Value | None) -> ir.TensorProtocol | None:
    """Returns a constant without reading it. An initializer that is also an input is none: a caller may replace it."""
    if value is None or value.is_graph_input():
        return None
    if identity := producer(value, "Identity"):
        return constant_tensor(identity.inputs[0])
    return ir.convenience.get_const_tensor(value)


def constant_array(value: ir.Value | None) -> NDArray[Any] | None:
    tensor = constant_tensor(value)
    return None if tensor is None else tensor.numpy()


def constant_number(value: ir.Value | None) -> float | None:
    """Returns the value of a constant that has one element."""
    tensor = constant_tensor(value)
    return float(tensor.numpy().item()) if tensor is not None and tensor.size == 1 else None


def axes_of(node: ir.Node) -> list[int] | None:
    """Returns the node's axes, which are an attribute in old opsets and its second input in new ones."""
    if "axes" in node.attributes:
        return list(node.attributes["axes"].as_ints())
    axes = constant_array(node.inputs[1]) if len(node.inputs) > 1 else None
    return None if axes is None else [int(axis) for axis in axes.flat]


def only_consumer(value: ir.Value, *op_types: str) -> ir.Node | None:
    """Returns the node that reads the value, if nothing else does and it is one of these standard ops."""
    consumers = value.consumers()
    if len(consumers) != 1 or value.is_graph_output():
        return None
    (node,) = consumers
    return node if node.op_type in op_types and not node.domain and node.graph is value.graph else None


def both_orders(node: ir.Node) -> list[tuple[ir.Value, ir.Value]]:
    """Returns the two operands of a commutative op, in each order."""
    return [(operand(node, 0), operand(node, 1)), (operand(node, 1), operand(node, 0))]


def dims(value: ir.Value) -> tuple[Hashable, ...]:
    """Returns each size as a number, a name, or a token that equals nothing. With an unknown rank there are none."""
    return tuple(dim if isinstance(dim, int) else dim.value or object() for dim in value.shape or ())


def is_last_axis(axis: int | None, value: ir.Value) -> bool:
    return axis == -1 or axis == len(dims(value)) - 1
