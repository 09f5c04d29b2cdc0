"""Brings the matrix products inside ONNX Runtime's fused ops into the open, where they can be quantized."""

from collections.abc import Collection

import numpy as np
import onnx_ir as ir

from rooflight.models.dtypes import editing
from rooflight.models.dtypes.layers import CONTRIB_DOMAIN

_SHARED_ATTRIBUTES = {"num_heads", "scale", "mask_filter_value", "unidirectional"}


def expose_fused_layers(model: ir.Model, keep: Collection[str] = ()) -> dict[str, str]:
    """Rewrites FusedMatMul and Attention nodes that have a constant weight, except those named in `keep`.

    Returns:
        For the name of each new MatMul, the name of the node that it was taken out of.
    """
    builder = editing.Builder(model)
    split_from: dict[str, str] = {}
    for node in list(model.graph):
        if node.domain != CONTRIB_DOMAIN or node.name in keep or len(node.inputs) < 2:
            continue
        if not editing.is_constant(node.inputs[1]) or len(editing.tensor_of(node.inputs[1]).shape) != 2:
            continue
        if node.op_type == "FusedMatMul":
            _to_plain_matmul(builder, node)
        elif node.op_type == "Attention":
            split_from |= dict.fromkeys(_split_off_projections(builder, node), str(node.name))
    editing.remove_unused_constants(model)
    return split_from


def _to_plain_matmul(builder: editing.Builder, node: ir.Node) -> None:
    if any(node.attributes.get_int(name) for name in ("transA", "transBatchA", "transBatchB")):
        return
    weight = editing.read(node.inputs[1])
    weight = (weight.T if node.attributes.get_int("transB") else weight) * node.attributes.get_float("alpha", 1)
    node.replace_input_with(1, builder.constant(editing.input_of(node, 1), "folded", np.ascontiguousarray(weight)))
    node.op_type, node.domain = "MatMul", ""
    node.attributes.clear()


def _split_off_projections(builder: editing.Builder, node: ir.Node) -> list[str]:
    """Makes a MultiHeadAttention of an Attention with no cache and no rotary embedding, and names its three MatMuls."""
    source, weight, bias, mask, past, attention_bias, *_ = *node.inputs, None, None, None, None
    others = [each for name, each in node.attributes.items() if name not in {*_SHARED_ATTRIBUTES, "qkv_hidden_sizes"}]
    if past is not None or any(each.name for each in node.outputs[1:]) or any(each.value for each in others):
        return []
    assert weight is not None
    sizes = node.attributes.get_ints("qkv_hidden_sizes")
    parts = np.split(editing.read(weight), np.cumsum(sizes[:2]) if sizes else 3, axis=1)
    projections, names = [], []
    for name, part in zip(("query", "key", "value"), parts, strict=True):
        projections.append(builder.value(node.outputs[0], f"{name}_projection"))
        constant = builder.constant(weight, name, np.ascontiguousarray(part))
        matmul = builder.node("MatMul", [source, constant], projections[-1])
        matmul.name = builder.name(f"{node.name}_{name}")
        matmul.metadata_props.update(node.metadata_props)
        node.prepend(matmul)
        names.append(matmul.name)
    node.op_type = "MultiHeadAttention"
    editing.set_inputs(node, [*projections, bias, mask, attention_bias])
    for name in node.attributes.keys() - _SHARED_ATTRIBUTES:
        del node.attributes[name]
    return names
