"""Static int8: puts QuantizeLinear and DequantizeLinear (QDQ) around the ops that runtimes then fuse into int8 kernels.

A matrix product takes int8 and gives floats, because a transformer's sums have outliers that one scale would ruin.
A convolution gives int8 too, and the pools and residual Adds after it stay in int8, which saves converting twice.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from rooflight.models.dtypes import editing
from rooflight.models.dtypes.editing import Builder, input_of, read
from rooflight.models.dtypes.int8 import PER_CHANNEL, Int8Scheme, quantize_weight
from rooflight.models.dtypes.layers import Layer, find_layers
from rooflight.models.dtypes.progress import Progress, no_progress, with_progress
from rooflight.models.dtypes.symmetric import MIN_SCALE, add_dequantized
from rooflight.records.ops import LINEAR_OPS

MIN_OPSET = 13  # It is the first with a scale for each channel.
STATIC_OPS = LINEAR_OPS | {"Conv"}
MAX_BIAS = 2**30  # It leaves room in an int32 for the sum that the bias is added to.


class _Encoding(NamedTuple):
    """How an activation maps to uint8."""

    scale: float
    zero_point: int


@dataclass
class _Plan:
    """The layers to quantize, and the activations that stay in int8 from one op to the next."""

    layers: list[Layer]
    producers: dict[ir.Value, ir.Node] = field(default_factory=dict)  # Each is the op that gives a value in int8.
    clamps: dict[ir.Value, ir.Node] = field(default_factory=dict)  # Each is a Relu or Clip after such an op.
    same_range_as: dict[ir.Value, ir.Value] = field(default_factory=dict)  # A MaxPool keeps its input's encoding.

    @property
    def activations(self) -> set[ir.Value]:
        return {*self.producers, *(input_of(layer.node, 0) for layer in self.layers)}


def activations_to_calibrate(model: ir.Model, scheme: Int8Scheme = PER_CHANNEL) -> list[str]:
    """Returns the names of the values whose ranges `quantize_static` needs, whichever layers it is given."""
    return sorted(str(value.name) for value in _plan(model, scheme, None).activations)


def quantize_static(
    model: ir.Model,
    ranges: Mapping[str, tuple[float, float]],
    scheme: Int8Scheme = PER_CHANNEL,
    layers: Collection[str] | None = None,
    progress: Progress = no_progress,
) -> int:
    """Quantizes fp32 layers of the main graph, and returns how many nodes it converted. That needs opset 13.

    Args:
        model: The model to change.
        ranges: The lowest and highest value of each of `activations_to_calibrate`. Every range must include 0.
        scheme: How the weights are quantized.
        layers: The names of the layers to quantize. The default is all of them.
        progress: Called with the fraction of the layers that is done.
    """
    builder, plan = Builder(model), _plan(model, scheme, layers)
    encodings = {
        value: uint8_encoding(*ranges[str(plan.same_range_as.get(value, value).name)]) for value in plan.activations
    }
    dequantized_inputs: dict[ir.Value, ir.Value] = {}
    dequantized_weights: dict[tuple[ir.Value, int, bytes], ir.Value] = {}
    for layer in with_progress(plan.layers, progress):
        source = input_of(layer.node, 0)
        _quantize_weight_and_bias(builder, layer, scheme, encodings[source].scale, dequantized_weights)
        if source not in plan.producers:  # Its other consumers, such as a residual Add, keep the floats.
            if source not in dequantized_inputs:
                dequantized_inputs[source] = builder.value(source, "dequantized")
                layer.node.prepend(_qdq_pair(builder, encodings[source], source, dequantized_inputs[source]))
            layer.node.replace_input_with(0, dequantized_inputs[source])
    for producer in plan.producers.values():
        editing.set_inputs(producer, [value and dequantized_inputs.get(value, value) for value in producer.inputs])
    for value, producer in plan.producers.items():
        if value in plan.clamps:  # QuantizeLinear saturates at the same bounds, so it does the clamping.
            editing.merge_into_producer(plan.clamps[value])
        floats = producer.outputs[0]
        producer.append(_qdq_pair(builder, encodings[value], floats, builder.take_over(floats, "float")))
    editing.remove_unused_constants(model)
    return len({*(layer.node for layer in plan.layers), *plan.producers.values(), *plan.clamps.values()})


def _plan(model: ir.Model, scheme: Int8Scheme, names: Collection[str] | None) -> _Plan:
    plan = _Plan([layer for layer in find_layers(model, STATIC_OPS, names) if layer.node.graph is model.graph])
    convolutions = {layer.node for layer in plan.layers if layer.node.op_type == "Conv"}
    # After a layer that is left in floats, a chain goes back to int8 as soon as the next convolution quantizes it.
    chains = _plan(model, scheme, None).producers if names is not None else {}
    in_int8: set[ir.Value | None] = set()
    for node in model.graph:
        if node in convolutions and node.inputs[0] in chains:
            in_int8.add(node.inputs[0])
        can_follow = node.op_type in scheme.ops_after_conv and len(node.outputs) == 1
        if node in convolutions or (can_follow and in_int8.issuperset(node.inputs)):
            result = node.outputs[0]
            if node.op_type == "MaxPool":
                source = input_of(node, 0)
                plan.same_range_as[result] = plan.same_range_as.get(source, source)
            elif (result := quantized_output(node)) is not node.outputs[0]:
                plan.clamps[result] = node.outputs[0].consumers()[0]
            plan.producers[result] = node
            in_int8.add(result)
    return plan


def quantized_output(node: ir.Node) -> ir.Value:
    """Returns the value that an op gives in int8: its output, or that of a Relu or Clip after it."""
    clamp = editing.only_consumer(node.outputs[0])
    return (clamp if clamp is not None and _clamps_around_zero(clamp) else node).outputs[0]


def _clamps_around_zero(node: ir.Node) -> bool:
    if node.op_type == "Clip" and len(node.inputs) == 3 and all(map(editing.is_constant, node.inputs[1:])):
        return bool(read(node.inputs[1]) <= 0 <= read(node.inputs[2]))
    return node.op_type == "Relu"


def uint8_encoding(low: float, high: float) -> _Encoding:
    scale = (high - low) / 255 if high - low > MIN_SCALE else 1.0
    return _Encoding(scale, round(-low / scale))


def _qdq_pair(builder: Builder, encoding: _Encoding, source: ir.Value, result: ir.Value) -> list[ir.Node]:
    scale = builder.constant(source, "scale", np.array(encoding.scale, np.float32))
    zero = builder.constant(source, "zero", np.array(encoding.zero_point, np.uint8))
    integers = builder.value(source, "uint8")
    return [
        builder.node("QuantizeLinear", [source, scale, zero], integers),
        builder.node("DequantizeLinear", [integers, scale, zero], result),
    ]


def _quantize_weight_and_bias(
    builder: Builder,
    layer: Layer,
    scheme: Int8Scheme,
    input_scale: float,
    dequantized_weights: dict[tuple[ir.Value, int, bytes], ir.Value],
) -> None:
    weight, bias_use = read(layer.weight), _find_bias(layer)
    bias = read(input_of(*bias_use)) if bias_use else np.zeros(())
    # A channel of tiny weights would otherwise get a scale at which its bias no longer fits.
    min_scale = np.abs(bias) / MAX_BIAS / input_scale if bias_use else 0
    integers, scales = quantize_weight(weight, layer.axis, scheme, min_scale)
    key = layer.weight, layer.axis, scales.tobytes()
    if key not in dequantized_weights:
        dequantized_weights[key] = add_dequantized(builder, layer.weight, integers, scales, layer.axis)
    layer.node.replace_input_with(1, dequantized_weights[key])
    if bias_use:
        node, index = bias_use
        bias_scales = np.asarray(scales * np.float32(input_scale))
        int32_bias = np.rint(bias / bias_scales).astype(np.int32)
        node.replace_input_with(index, add_dequantized(builder, input_of(node, index), int32_bias, bias_scales, 0))


def _find_bias(layer: Layer) -> tuple[ir.Node, int] | None:
    """Returns the node that reads the layer's constant bias, and at which input.

    ONNX Runtime fuses a MatMul and an Add into a Gemm, which runs in floats unless the bias is quantized too.
    """
    node, consumer = layer.node, editing.only_consumer(layer.node.outputs[0])
    if node.op_type == "MatMul" and consumer is not None and consumer.op_type == "Add":
        candidates = [(consumer, 0), (consumer, 1)]
    else:
        candidates = [(node, 2)] if len(node.inputs) > 2 else []
    channels = editing.tensor_of(layer.weight).shape[layer.axis]
    for reader, index in candidates:
        value = reader.inputs[index]
        if editing.is_constant(value) and editing.tensor_of(value).shape.numpy() == (channels,):
            return reader, index
    return None
