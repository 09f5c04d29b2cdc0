"""The int8 weight schemes, and dynamic int8 quantization."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import onnx_ir as ir
from numpy.typing import ArrayLike, NDArray

from rooflight.models.dtypes import editing
from rooflight.models.dtypes.layers import find_layers, gemm_to_matmul, matmul_weight
from rooflight.models.dtypes.progress import Progress, no_progress, with_progress
from rooflight.models.dtypes.symmetric import add_quantized, scale_to_range
from rooflight.records.ops import LINEAR_OPS


class Int8Scheme(NamedTuple):
    per_channel: bool
    max_weight: int
    ops_after_conv: tuple[str, ...]  # These ops stay in int8 when they follow a convolution.
    description: str


# An x86 CPU without VNNI adds pairs of products in 16 bits. With 7-bit weights, those sums cannot saturate.
PER_CHANNEL = Int8Scheme(
    True, 63, ("MaxPool", "Add", "Concat", "AveragePool", "GlobalAveragePool"), "7-bit weights per channel"
)
FULL_RANGE = PER_CHANNEL._replace(max_weight=127, description="8-bit weights per channel")
PER_TENSOR = Int8Scheme(False, 127, ("MaxPool",), "8-bit weights per tensor")
SCHEMES = {scheme.description: scheme for scheme in (PER_CHANNEL, FULL_RANGE, PER_TENSOR)}


def quantize_weight(
    weight: NDArray[np.float32], axis: int, scheme: Int8Scheme, min_scale: ArrayLike = 0
) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Returns the weight in int8, and its scales."""
    scaled, scales = scale_to_range(weight, axis if scheme.per_channel else None, scheme.max_weight, min_scale)
    return np.rint(scaled).astype(np.int8), scales


def quantize_dynamic(
    model: ir.Model,
    scheme: Int8Scheme = PER_CHANNEL,
    layers: Collection[str] | None = None,
    progress: Progress = no_progress,
) -> int:
    """Quantizes the fp32 matrix products named in `layers`, or all of them, and returns how many there were.

    Each gets the form that runtimes fuse: DynamicQuantizeLinear, MatMulInteger, Cast and Mul. That needs opset 11.
    """
    builder, found = editing.Builder(model), find_layers(model, LINEAR_OPS, layers)
    weights: dict[tuple[ir.Value, int], list[ir.Value]] = {}
    activations: dict[tuple[ir.Value, ir.Graph | None], list[ir.Value]] = {}
    for layer in with_progress(found, progress):
        node, source = layer.node, editing.input_of(layer.node, 0)
        gemm_to_matmul(builder, node)
        if (layer.weight, layer.axis) not in weights:
            integers, scales = quantize_weight(matmul_weight(layer), 1, scheme)
            weights[layer.weight, layer.axis] = add_quantized(builder, layer.weight, integers, scales)
        if (source, node.graph) not in activations:
            activations[source, node.graph] = [builder.value(source, part) for part in ("uint8", "scale", "zero")]
            node.prepend(builder.node("DynamicQuantizeLinear", [source], *activations[source, node.graph]))
        to_integer_matmul(builder, node, activations[source, node.graph], weights[layer.weight, layer.axis])
    editing.remove_unused_constants(model)
    return len(found)


def to_integer_matmul(
    builder: editing.Builder, node: ir.Node, activation: list[ir.Value], weight: list[ir.Value]
) -> None:
    """Makes a MatMul multiply in int8. Each operand is its integers, its scale and its zero point."""
    (a, a_scale, a_zero), (b, b_scale, b_zero) = activation, weight
    node.op_type = "MatMulInteger"
    editing.set_inputs(node, [a, b, a_zero, b_zero])
    sums = node.outputs[0]
    result = builder.take_over(sums, "int32")
    scale, unscaled = builder.value(result, "scale"), builder.value(result, "unscaled")
    node.prepend(builder.node("Mul", [a_scale, b_scale], scale))
    cast = builder.node("Cast", [sums], unscaled, to=ir.DataType.FLOAT.value)
    node.append([cast, builder.node("Mul", [unscaled, scale], result)])
