"""Folds a BatchNormalization into the Conv before it. Runtimes do that in floats, but cannot after quantization."""

import numpy as np
import onnx_ir as ir

from rooflight.models.dtypes import editing
from rooflight.models.dtypes.editing import Builder, read


def fold_batch_norms(model: ir.Model) -> None:
    builder = Builder(model)
    for conv in [node for node in model.graph if node.op_type == "Conv"]:
        norm = editing.only_consumer(conv.outputs[0])
        if norm is not None and _can_fold(conv, norm):
            _fold(builder, conv, norm)
    editing.remove_unused_constants(model)


def _can_fold(conv: ir.Node, norm: ir.Node) -> bool:
    if norm.op_type != "BatchNormalization" or any(statistic.name for statistic in norm.outputs[1:]):
        return False
    return all(editing.is_constant(value) for value in (*conv.inputs[1:], *norm.inputs[1:]) if value is not None)


def _fold(builder: Builder, conv: ir.Node, norm: ir.Node) -> None:
    source = editing.input_of(conv, 1)
    weight = read(source)
    bias = read(conv.inputs[2]) if any(conv.inputs[2:]) else 0
    scale, shift, mean, variance = (read(value).astype(np.float32) for value in norm.inputs[1:])
    gain = scale / np.sqrt(variance + norm.attributes.get_float("epsilon", 1e-5))
    folded_weight = builder.constant(source, "normed", (weight.T * gain).T.astype(weight.dtype))
    folded_bias = builder.constant(source, "bias", ((bias - mean) * gain + shift).astype(weight.dtype))
    editing.set_inputs(conv, [conv.inputs[0], folded_weight, folded_bias])
    editing.merge_into_producer(norm)
