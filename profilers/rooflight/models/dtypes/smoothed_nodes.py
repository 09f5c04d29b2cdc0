"""Writes the nodes of a smoothed dynamic int8 matrix product. `smoothing` chooses its numbers."""

from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir

from rooflight.models.dtypes import editing
from rooflight.models.dtypes.equalize import channel_gains, scale_channels
from rooflight.models.dtypes.int8 import to_integer_matmul
from rooflight.models.dtypes.layers import Layer, bias_add, gemm_to_matmul, matmul_weight
from rooflight.models.dtypes.smoothing import MIN_TOKEN_SCALE, Int8Weight, Smoothing
from rooflight.models.dtypes.symmetric import add_quantized

AXES_AS_INPUT_OPSET = 18


class _QuantizedInput(NamedTuple):
    parts: list[ir.Value]  # They are the outputs of DynamicQuantizeLinear.
    token_scales: ir.Value | None
    float_channels: ir.Value | None


class SmoothedMatMuls:
    """Rewrites layers, which must come in the graph's order. Those that smooth one input alike share its nodes."""

    def __init__(self, model: ir.Model, builder: editing.Builder) -> None:
        self._builder, self._opset = builder, model.opset_imports[""]
        self._inputs: dict[tuple[ir.Value, Smoothing], _QuantizedInput] = {}
        self._multiplications: list[ir.Node] = []

    def rewrite(self, layer: Layer, weight: Int8Weight, smoothing: Smoothing, per_token: bool) -> None:
        builder, node, source = self._builder, layer.node, editing.input_of(layer.node, 0)
        key = source, smoothing
        if key not in self._inputs:
            self._inputs[key] = self._quantize_input(node, source, smoothing, per_token)
        parts, token_scales, float_channels = self._inputs[key]
        gemm_to_matmul(builder, node)
        if float_channels is not None:
            rows = builder.constant(layer.weight, "outliers", matmul_weight(layer)[smoothing.float_channels])
            product = self._before(node, "MatMul", node.outputs[0], [float_channels, rows])
            # The bias comes first, because runtimes add it for free inside the int8 kernel.
            self._follow(bias_add(node) or node, "Add", product)
        if token_scales is not None:
            self._follow(node, "Mul", token_scales)
        to_integer_matmul(builder, node, parts, add_quantized(builder, layer.weight, *weight))

    def fold_into_producers(self) -> None:
        """Moves each smoothing into the op that makes the input, where nothing else reads that input."""
        for node in self._multiplications:
            source, multipliers = editing.input_of(node, 0), editing.read(node.inputs[1])
            if editing.only_consumer(source) is node and channel_gains(source, len(multipliers)):
                scale_channels(self._builder, source, multipliers)
                editing.merge_into_producer(node)

    def _quantize_input(
        self, node: ir.Node, source: ir.Value, smoothing: Smoothing, per_token: bool
    ) -> _QuantizedInput:
        builder, value, token_scales, float_channels = self._builder, source, None, None
        if smoothing.float_channels.size:
            indices = builder.constant(source, "outlier_channels", smoothing.float_channels.astype(np.int64))
            float_channels = self._before(node, "Gather", source, [source, indices], axis=-1)
        own, appended = np.split(smoothing.multipliers, [smoothing.multipliers.size - smoothing.copied.size])
        if (own != 1).any():
            multipliers = builder.constant(source, "smoothing", own)
            value = self._before(node, "Mul", source, [source, multipliers])
            self._multiplications += filter(None, [value.producer()])
        if appended.size:  # A small MatMul copies and scales channels faster than a Gather copies them.
            selection = np.zeros((own.size, appended.size), np.float32)
            selection[smoothing.copied, np.arange(appended.size)] = appended
            copies = self._before(node, "MatMul", source, [source, builder.constant(source, "copies", selection)])
            value = self._before(node, "Concat", source, [value, copies], axis=-1)
        if per_token:
            token_scales = self._token_scales(node, source, value)
            value = self._before(node, "Div", source, [value, token_scales])
        parts = [builder.value(source, part) for part in ("uint8", "scale", "zero")]
        node.prepend(builder.node("DynamicQuantizeLinear", [value], *parts))
        return _QuantizedInput(parts, token_scales, float_channels)

    def _token_scales(self, node: ir.Node, source: ir.Value, value: ir.Value) -> ir.Value:
        magnitudes = self._before(node, "Abs", source, [value])
        if self._opset >= AXES_AS_INPUT_OPSET:
            axes = self._builder.constant(source, "axes", np.array([-1], np.int64))
            peaks = self._before(node, "ReduceMax", source, [magnitudes, axes])
        else:
            peaks = self._before(node, "ReduceMax", source, [magnitudes], axes=[-1])
        floor = self._builder.constant(source, "min_scale", np.array(MIN_TOKEN_SCALE, np.float32))
        return self._before(node, "Max", source, [peaks, floor])

    def _before(
        self, node: ir.Node, op: str, named_after: ir.Value, inputs: list[ir.Value], **attributes: Any
    ) -> ir.Value:
        output = self._builder.value(named_after, op.lower())
        node.prepend(self._builder.node(op, inputs, output, **attributes))
        return output

    def _follow(self, node: ir.Node, op: str, operand: ir.Value) -> None:
        """Passes the node's output through one more op."""
        partial = node.outputs[0]
        result = self._builder.take_over(partial, "partial")
        node.append(self._builder.node(op, [partial, operand], result))
