"""Evens out the channels of a layer's input where that is exact and costs nothing at run time.

The input's producer scales each channel down, and the weights that read it scale up to match. Blocks of the input then
lose less to rounding, and so do the rows of a weight that meet its largest channels (as in AWQ).
"""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from rooflight.models.dtypes import editing
from rooflight.models.dtypes.gptq import Floats
from rooflight.models.dtypes.inventory import is_matrix
from rooflight.models.dtypes.layers import Layer

MAX_FACTOR = 16
# The first output of each of these ops is linear in these inputs, which have one number a channel.
_GAIN_AND_BIAS_INPUTS = {
    "LayerNormalization": (1, 2),
    "RMSNormalization": (1,),
    "SimplifiedLayerNormalization": (1,),
    "SkipLayerNormalization": (2, 3),
    "SkipSimplifiedLayerNormalization": (2,),
}


def equalize(builder: editing.Builder, readers: Sequence[Layer], rows: Floats) -> Floats | None:
    """Returns what each channel of the layers' common input was multiplied by, or None if that is not free."""
    source = editing.input_of(readers[0].node, 0)
    is_read_elsewhere = source.is_graph_output() or len(source.uses()) != len(readers)
    if is_read_elsewhere or not channel_gains(source, rows.shape[1]):
        return None
    weights = [editing.read(layer.node.inputs[1]) for layer in readers]
    weights = [weight if layer.axis == 1 else weight.T for layer, weight in zip(readers, weights, strict=True)]
    # Each token counts alike, as a few tokens may be thousands of times larger than the rest.
    tokens = rows / np.maximum(np.abs(rows).max(1, keepdims=True), 1e-20)
    input_sizes = np.linalg.norm(tokens, axis=0)
    weight_sizes = np.sqrt(sum(np.einsum("kn,kn->k", weight, weight) for weight in weights))
    factors = np.sqrt(np.maximum(weight_sizes, 1e-20) / np.maximum(input_sizes, 1e-20))
    multipliers: Floats = np.clip(factors / np.median(factors), 1 / MAX_FACTOR, 2).astype(np.float32)
    scale_channels(builder, source, multipliers)
    for layer, weight in zip(readers, weights, strict=True):
        scaled = weight / multipliers[:, None]
        stored = np.ascontiguousarray(scaled if layer.axis == 1 else scaled.T)
        layer.node.replace_input_with(1, builder.constant(layer.weight, "equalized", stored))
    return multipliers


def scale_channels(builder: editing.Builder, value: ir.Value, multipliers: Floats) -> None:
    """Multiplies each channel of a value that has `channel_gains`."""
    for node, index in channel_gains(value, len(multipliers)):
        gain = editing.input_of(node, index)
        node.replace_input_with(index, builder.constant(gain, "scaled", editing.read(gain) * multipliers))


def channel_gains(value: ir.Value, channels: int) -> list[tuple[ir.Node, int]]:
    """Returns the constant inputs that scale the value's channels when their own last axes are scaled, if any do."""
    node = value.producer()
    if node is None or value.index():
        return []
    if node.op_type == "Mul":  # An unfused RMS norm ends with one, and so does a gated feed-forward layer.
        for index, operand in enumerate(node.inputs):
            if _is_gain(operand, channels):
                return [(node, index)]
            is_private = operand is not None and editing.only_consumer(operand) is node
            if operand is not None and is_private and (gains := channel_gains(operand, channels)):
                return gains
        return []
    indices = (1,) if node.op_type == "MatMul" else _GAIN_AND_BIAS_INPUTS.get(node.op_type, ())
    gains = [(node, index) for index in indices if any(node.inputs[index : index + 1])]
    is_dot_product = (
        node.op_type == "MatMul" and editing.is_constant(node.inputs[1]) and not is_matrix(editing.input_of(node, 1))
    )
    return gains if not is_dot_product and all(_is_gain(node.inputs[index], channels) for _, index in gains) else []


def _is_gain(value: ir.Value | None, channels: int) -> bool:
    return editing.is_constant(value) and editing.tensor_of(value).shape.numpy()[-1:] == (channels,)
