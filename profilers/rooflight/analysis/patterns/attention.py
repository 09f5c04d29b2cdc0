"""Matches attention: softmax(q k) v, with any scaling and masking of the scores."""

from collections.abc import Iterator

from rooflight.analysis.patterns.match import Match, fused_match
from rooflight.analysis.patterns.reader import TRANSPARENT_OPS, Reader, data_inputs
from rooflight.records.graph import Node
from rooflight.records.ops import ATTENTION_OPS, BATCHED_MATMUL_OPS

FUSED_ATTENTION_OPS = (
    *sorted(ATTENTION_OPS),
    "DecoderAttention",
    "DecoderMaskedMultiHeadAttention",
    "DecoderMaskedSelfAttention",
    "LongformerAttention",
    "PackedAttention",
    "PackedMultiHeadAttention",
    "PagedAttention",
    "QAttention",
    "SparseAttention",
)
_PRODUCTS = BATCHED_MATMUL_OPS | {"MatMulInteger"}
_OPS_AFTER_SOFTMAX = TRANSPARENT_OPS | {"Reshape", "Mul", "Where", "DynamicQuantizeLinear"}
_OPS_BEFORE_SOFTMAX = _OPS_AFTER_SOFTMAX | {"Add", "Sub", "Div", "Tanh", "Clip", "Max"}


def find(reader: Reader) -> Iterator[Match]:
    for node in reader.nodes(*FUSED_ATTENTION_OPS):
        yield fused_match("attention", node)
    for softmax in reader.nodes("Softmax"):
        before = _nearest_product(reader, reader.upstream(softmax.inputs[0], _OPS_BEFORE_SOFTMAX))
        after = _nearest_product(reader, reader.downstream(softmax.outputs[0], _OPS_AFTER_SOFTMAX))
        if before and after:
            nan_checks = [user for user in reader.consumers(softmax.outputs[0]) if user.op == "IsNaN"]
            nodes = [*reversed(before), softmax, *nan_checks, *after]
            produced = {name for node in nodes for name in node.outputs}
            read = (name for node in nodes for name in data_inputs(node) if name not in produced)
            inputs = tuple(dict.fromkeys(name for name in read if reader.number(name) is None))
            names = reader.in_order(node.name for node in nodes)
            yield Match("attention", "decomposed", names, inputs, after[-1].outputs[:1])


def _nearest_product(reader: Reader, paths: Iterator[tuple[Node, ...]]) -> tuple[Node, ...] | None:
    """Returns the first path to a product of two activations. A product with a weight is a classifier or a router."""
    for path in paths:
        node = path[-1]
        if node.op in _PRODUCTS and len(node.inputs) > 1 and not any(map(reader.is_constant, node.inputs[:2])):
            return path
    return None
