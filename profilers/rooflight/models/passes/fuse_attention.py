"""Replaces unfused attention with ONNX Runtime's MultiHeadAttention.

The projections stay MatMuls, so that they can still be quantized. The op is given the model's own additive mask, and
not a length, so it is right wherever the padding lies.
"""

from collections.abc import Hashable
from functools import reduce

import numpy as np
import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass

from rooflight.models.passes.builder import MICROSOFT_DOMAIN, NodeBuilder
from rooflight.models.passes.find_attention import Attention, Fill, before_scales, match_attention
from rooflight.models.passes.mask_bounds import MaskBounds
from rooflight.models.passes.names import UniqueNames, name_beside
from rooflight.models.passes.queries import (
    both_orders,
    constant_tensor,
    dims,
    only_consumer,
    operand,
    producer,
)

MIN_OPSET = 9  # the first with Where
_SWAP_HEADS = (0, 2, 1, 3)  # between [batch, heads, sequence, size] and [batch, sequence, heads, size]
_SWAP_LAST = (0, 1, 3, 2)


class FuseAttentionPass(ir.passes.InPlacePass):
    """Fuses each attention that `match_attention` finds, and counts them. It needs shapes."""

    def __init__(self) -> None:
        super().__init__()
        self.fused = 0

    def call(self, model: ir.Model) -> ir.passes.PassResult:
        names, opset = UniqueNames(model), model.opset_imports.get("", 0)
        for graph in list(model.graphs()) if opset >= MIN_OPSET else ():
            emitter = _Emitter(NodeBuilder(model, graph, names, "/attention"))
            for softmax in [node for node in graph if node.op_type == "Softmax"]:
                if attention := match_attention(softmax, opset):
                    emitter.replace(attention)
                    self.fused += 1
        RemoveUnusedNodesPass()(model)
        return ir.passes.PassResult(model, modified=self.fused > 0)


class _Emitter:
    def __init__(self, builder: NodeBuilder) -> None:
        self._builder, self._op, self._bounds = builder, builder.op, MaskBounds()
        self._lengths: dict[Hashable, ir.Value] = {}

    def replace(self, attention: Attention) -> None:
        width = attention.heads * attention.head_size
        key, key_order, key_scale = _untransposed_key(attention.transposed_key)
        query = self._merge_heads(attention.query, width)
        value_source = _before_transpose(attention.value, _SWAP_HEADS)
        bias = None
        # The op takes the key and the value both with merged heads, or both as [batch, heads, sequence, size].
        if value_source and (key_order == _SWAP_HEADS or _can_merge_without_copy(key)):
            key = self._flatten(key, width) if key_order == _SWAP_HEADS else self._merge_heads(key, width)
            (query, key, value), bias = self._take_biases([query, key, self._flatten(value_source, width)], width)
            key_length_axis = 1
        else:
            key, value = self._op("Transpose", key, perm=key_order) if key_order else key, attention.value
            key_length_axis = 2
        mask = self._additive_mask(attention)
        if mask is not None and dims(mask)[2:] != (dims(attention.query)[2], dims(attention.transposed_key)[3]):
            lengths = [
                self._length(dims(attention.query)[2], query, 1),
                self._length(dims(attention.transposed_key)[3], key, key_length_axis),
            ]
            mask = self._op("Expand", mask, self._op("Concat", self._builder.int64_constant([1, 1]), *lengths, axis=0))
        merged = self._op(
            "MultiHeadAttention",
            *(query, key, value, bias, None, mask),
            name=name_beside(attention.softmax, "MultiHeadAttention"),
            domain=MICROSOFT_DOMAIN,
            num_heads=attention.heads,
            scale=attention.scale * key_scale,
        )
        if attention.has_nan_guard:  # A wholly masked row is NaN in the output, where the guard made it zero.
            merged = self._op("Where", self._op("IsNaN", merged), self._zero(attention), merged)
        self._replace_output(attention, merged)

    def _replace_output(self, attention: Attention, merged: ir.Value) -> None:
        """Takes the place of the Transpose and the Reshape that merge the heads too, if they follow."""
        transpose = only_consumer(attention.output, "Transpose")
        if transpose and _before_transpose(transpose.outputs[0], _SWAP_HEADS):
            batch, _, length, _ = dims(attention.query)
            old = transpose.outputs[0]
            readers = [node for node in old.consumers() if node.op_type != "Shape"]
            if len(readers) == 1 and readers[0].op_type == "Reshape" and readers[0].graph is transpose.graph:
                shape = dims(readers[0].outputs[0])
                if len(shape) == 3 and shape[:2] in ((batch, length), dims(old)[:2]):
                    self._builder.replace(readers[0].outputs[0], merged, attention.softmax)
                    return
            self._builder.replace(old, self._split_heads(attention, merged), attention.softmax)
        else:
            restored = self._op("Transpose", self._split_heads(attention, merged), perm=_SWAP_HEADS)
            self._builder.replace(attention.output, restored, attention.softmax)

    def _split_heads(self, attention: Attention, merged: ir.Value) -> ir.Value:
        return self._op("Reshape", merged, self._builder.int64_constant([0, 0, attention.heads, attention.head_size]))

    def _merge_heads(self, value: ir.Value, width: int) -> ir.Value:
        """Turns [batch, heads, sequence, size] into [batch, sequence, width]."""
        if source := _before_transpose(value, _SWAP_HEADS):
            return self._flatten(source, width)
        if rotary := _rotary_of_transposed(value):  # It takes either layout.
            return self._op(
                rotary.op_type,
                self._merge_heads(operand(rotary, 0), width),
                *rotary.inputs[1:],
                name=name_beside(rotary, rotary.op_type),
                domain=rotary.domain,
                interleaved=rotary.attributes.get_int("interleaved"),
            )
        return self._flatten(self._op("Transpose", value, perm=_SWAP_HEADS), width)

    def _flatten(self, value: ir.Value, width: int) -> ir.Value:
        """Turns [batch, sequence, heads, size] into [batch, sequence, width]."""
        if (reshape := producer(value, "Reshape")) and dims(operand(reshape, 0)) == (*dims(value)[:2], width):
            return operand(reshape, 0)
        return self._op("Reshape", value, self._builder.int64_constant([0, 0, width]))

    def _take_biases(self, projections: list[ir.Value], width: int) -> tuple[list[ir.Value], ir.Value | None]:
        """Returns the projections without their biases, and the biases in one vector, for the op to add."""
        products, biases = [], []
        for add in (producer(each, "Add") for each in projections):
            for product, bias in both_orders(add) if add else ():
                if (tensor := constant_tensor(bias)) is not None and tensor.shape == (width,):
                    products.append(product)
                    biases.append(tensor.numpy())
                    break
        if len(biases) < len(projections):
            return projections, None
        return products, self._builder.constant(np.concatenate(biases))

    def _additive_mask(self, attention: Attention) -> ir.Value | None:
        masks = []
        for mask in attention.masks:
            if isinstance(mask, Fill):
                choices = (mask.value, self._zero(attention))
                masks.append(self._op("Where", mask.condition, *(choices if mask.when else reversed(choices))))
            elif not self._bounds.is_all_zeros(mask):
                masks.append(mask)
        return reduce(lambda a, b: self._op("Add", a, b), masks) if masks else None

    def _length(self, dim: Hashable, value: ir.Value, axis: int) -> ir.Value:
        """Returns a sequence length as a vector. Layers whose lengths have one name share it, and so their mask."""
        if dim not in self._lengths:
            self._lengths[dim] = self._op("Gather", self._op("Shape", value), self._builder.int64_constant([axis]))
        return self._lengths[dim]

    def _zero(self, attention: Attention) -> ir.Value:
        assert attention.query.dtype is not None
        return self._builder.constant(np.zeros((), attention.query.dtype.numpy()))


def _before_transpose(value: ir.Value, order: tuple[int, ...]) -> ir.Value | None:
    node = producer(value, "Transpose")
    return operand(node, 0) if node and tuple(node.attributes.get_ints("perm", ())) == order else None


def _rotary_of_transposed(value: ir.Value) -> ir.Node | None:
    """Returns the fused rotary embedding that makes the value, if it rotates whole heads that were just transposed."""
    node = value.producer()
    if not node or (node.domain, node.op_type) != (MICROSOFT_DOMAIN, "RotaryEmbedding"):
        return None
    is_plain = set(node.attributes) <= {"interleaved"}
    return node if is_plain and _before_transpose(operand(node, 0), _SWAP_HEADS) else None


def _can_merge_without_copy(value: ir.Value) -> bool:
    return bool(_before_transpose(value, _SWAP_HEADS) or _rotary_of_transposed(value))


def _untransposed_key(transposed: ir.Value) -> tuple[ir.Value, tuple[int, ...] | None, float]:
    """Returns a source of the key, the Transpose that would make it [batch, heads, sequence, size], and its scale."""
    if source := _before_transpose(transposed, (0, 2, 3, 1)):
        return source, _SWAP_HEADS, 1.0
    if source := _before_transpose(transposed, _SWAP_LAST) or _before_transpose_in_three_axes(transposed):
        key, scale = before_scales(source)
        return key, None, scale
    return transposed, _SWAP_LAST, 1.0


def _before_transpose_in_three_axes(transposed: ir.Value) -> ir.Value | None:
    """Looks through PyTorch's way to swap the last two axes: merge the first two, transpose, and split them again."""
    split = producer(transposed, "Reshape")
    merged = _before_transpose(operand(split, 0), (0, 2, 1)) if split else None
    merge = producer(merged, "Reshape")
    if not merged or not merge or len(shape := dims(operand(merge, 0))) != 4:
        return None
    is_swapped = dims(merged)[1:] == shape[2:] and dims(transposed) == tuple(shape[axis] for axis in _SWAP_LAST)
    return operand(merge, 0) if is_swapped else None
