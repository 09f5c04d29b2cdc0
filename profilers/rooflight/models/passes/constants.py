"""Reads the constants and the producers of onnx-ir values."""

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
