"""Small models whose traffic or arithmetic is known exactly."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

_ROW = 1024
_CHAIN_BYTES = 64 << 20  # a chain moves about this much a run, so that the call's own cost vanishes
_MAX_CHAIN = 200
_OPSET, _BF16_CONV_OPSET = 17, 22
_FLOAT_ELEMENTS = {
    "fp64": TensorProto.DOUBLE,
    "fp32": TensorProto.FLOAT,
    "fp16": TensorProto.FLOAT16,
    "bf16": TensorProto.BFLOAT16,
}


@dataclass(frozen=True)
class Probe:
    """What one run of a model does."""

    name: str
    model: onnx.ModelProto
    read_bytes: int = 0
    written_bytes: int = 0
    flops: int = 0

    @property
    def nodes(self) -> int:
        return len(self.model.graph.node)


def chain(op: str, length: int, shape: Sequence[int], other: Sequence[int] | None = None) -> onnx.ModelProto:
    """Applies `op` to x `length` times. If `other` is a shape, the op's first operand is an input w of that shape."""
    names = ["x", *(f"t{index}" for index in range(1, length)), "y"]
    extra = [] if other is None else ["w"]
    nodes = [helper.make_node(op, [*extra, names[i]], [names[i + 1]], f"n{i}") for i in range(length)]
    inputs = [_value("x", shape), *([] if other is None else [_value("w", other)])]
    return _model(nodes, inputs)


def chain_length(footprint_bytes: int) -> int:
    return min(max(1, _CHAIN_BYTES // footprint_bytes), _MAX_CHAIN)


def read(footprint_bytes: int, length: int = 1) -> Probe:
    """Multiplies a matrix by a vector, which only reads. Each op touches about `footprint_bytes`."""
    side = max(16, math.isqrt(footprint_bytes // 4) // 16 * 16)
    return Probe(
        "read", chain("MatMul", length, [side, 1], [side, side]), length * 4 * side * (side + 1), length * 4 * side
    )


def copy(footprint_bytes: int, length: int = 1) -> Probe:
    """Reads one tensor and writes one. Neg is the lightest op that uses every thread; Identity does not."""
    shape = _rows(footprint_bytes // 2)
    nbytes = length * 4 * math.prod(shape)
    return Probe("copy", chain("Neg", length, shape), nbytes, nbytes)


def add(footprint_bytes: int, length: int = 1) -> Probe:
    """Reads two tensors and writes one."""
    shape = _rows(footprint_bytes // 3)
    nbytes = length * 4 * math.prod(shape)
    return Probe("add", chain("Add", length, shape, shape), 2 * nbytes, nbytes)


def products(dtype: str, small: bool = False) -> list[Probe]:
    """Makes matrix products and convolutions at sizes that kernels are tuned for, to compute in `dtype`."""
    if small:
        return [matrix_product(dtype, 256, 512, 512), _convolution(dtype, 64, 32)]
    return [
        matrix_product(dtype, 1536, 1024, 1024),
        matrix_product(dtype, 3072, 256, 768),
        _convolution(dtype, 256, 48),
    ]


def matrix_product(dtype: str, rows: int, depth: int, columns: int) -> Probe:
    return Probe("MatMul", _product("MatMul", dtype, [rows, depth], [depth, columns]), flops=2 * rows * depth * columns)


def _convolution(dtype: str, channels: int, side: int) -> Probe:
    """Makes a 3×3 convolution whose result has this many channels, rows and columns."""
    model = _product("Conv", dtype, [1, channels, side + 2, side + 2], [channels, channels, 3, 3])
    return Probe("Conv", model, flops=2 * side * side * channels * channels * 9)


def _rows(nbytes: int) -> list[int]:
    count = max(1, nbytes // 4)
    return [count // _ROW, _ROW] if count >= 16 * _ROW else [1, count]


def _product(op: str, dtype: str, data: list[int], weight: list[int]) -> onnx.ModelProto:
    if dtype == "int8":  # the form that every runtime turns into its integer kernel
        nodes = [
            helper.make_node("DequantizeLinear", ["x", "scale", "zero_u8"], ["x_real"]),
            helper.make_node("DequantizeLinear", ["w", "scale", "zero_i8"], ["w_real"]),
            helper.make_node(op, ["x_real", "w_real"], ["y_real"]),
            helper.make_node("QuantizeLinear", ["y_real", "scale", "zero_u8"], ["y"]),
        ]
        constants = {
            "w": np.ones(weight, np.int8),
            "scale": np.float32(0.01),
            "zero_u8": np.uint8(0),
            "zero_i8": np.int8(0),
        }
        return _model(nodes, [_value("x", data, TensorProto.UINT8)], constants)
    element = _FLOAT_ELEMENTS[dtype]
    constant = np.full(weight, 0.01, helper.tensor_dtype_to_np_dtype(element))
    opset = _BF16_CONV_OPSET if (op, dtype) == ("Conv", "bf16") else _OPSET
    return _model([helper.make_node(op, ["x", "w"], ["y"])], [_value("x", data, element)], {"w": constant}, opset)


def _value(name: str, shape: Sequence[int] | None, element: int = TensorProto.FLOAT) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, element, shape)


def _model(
    nodes: list[onnx.NodeProto],
    inputs: list[onnx.ValueInfoProto],
    constants: dict[str, Any] | None = None,
    opset: int = _OPSET,
) -> onnx.ModelProto:
    weights = [numpy_helper.from_array(np.asarray(array), name) for name, array in (constants or {}).items()]
    graph = helper.make_graph(
        nodes, "probe", inputs, [_value("y", None, inputs[0].type.tensor_type.elem_type)], weights
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=9)
