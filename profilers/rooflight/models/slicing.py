"""Makes a small model do the same work on a slice of its inputs."""

import math
from dataclasses import replace

import numpy as np
import onnx

from rooflight.models.subgraphs import Subgraph
from rooflight.records import elements
from rooflight.records.ops import BATCHED_MATMUL_OPS


def input_bytes(subgraph: Subgraph) -> int:
    return sum(map(_nbytes, subgraph.proto.graph.input))


def sliced(subgraph: Subgraph, share: float) -> Subgraph | None:
    """Cuts the outer axes of the largest input down to about `share`, and the same axes of the other inputs.

    The last axis stays whole, as kernels work along it. Returns None if no axis can be cut. The result may not run
    if a constant fixes one of those sizes.
    """
    proto = onnx.ModelProto()
    proto.CopyFrom(subgraph.proto)
    inputs = list(proto.graph.input)
    if not inputs:
        return None
    largest = max(inputs, key=_nbytes)
    shape, ops = _shape(largest), {node.op_type for node in proto.graph.node}
    # The weights of a convolution or a normalization fix the number of channels, so that axis cannot be cut.
    has_channels = any("Conv" in op or "Norm" in op for op in ops) and len(shape) > 3
    for axis in range(max(1, len(shape) - 1) if shape else 0):
        if share >= 1 or (axis == 1 and has_channels):
            continue
        size, from_right = max(1, round(shape[axis] * share)), axis - len(shape)
        share *= shape[axis] / size
        is_depth = from_right == -2 and not ops.isdisjoint(BATCHED_MATMUL_OPS)  # of a product's second operand
        for info in inputs[:1] if is_depth else inputs:
            dims = info.type.tensor_type.shape.dim
            is_index = info.type.tensor_type.elem_type == onnx.TensorProto.INT64  # positions lack the feature axes
            for dim in dims[-1:] if is_index else dims[from_right : from_right + 1 or None]:
                if dim.dim_value == shape[axis] and (is_index or len(dims) >= -from_right):
                    dim.dim_value = size
    if _shape(largest) == shape:
        return None
    del proto.graph.value_info[:]
    for output in proto.graph.output:
        output.ClearField("type")
    corners = {info.name: tuple(slice(size) for size in _shape(info)) for info in inputs}
    feeds = {
        name: np.array(value[corners[name]]) if isinstance(value, np.ndarray) else value
        for name, value in subgraph.feeds.items()
    }
    return replace(subgraph, proto=proto, feeds=feeds)


def _shape(info: onnx.ValueInfoProto) -> list[int]:
    return [dim.dim_value for dim in info.type.tensor_type.shape.dim]


def _nbytes(info: onnx.ValueInfoProto) -> int:
    return math.prod(_shape(info)) * (elements.bits(elements.from_onnx(info.type.tensor_type.elem_type)) or 0) // 8
