"""Attention: softmax(q k) v, with whatever scales and masks the scores on the way."""

from collections.abc import Iterator

from rooflight.analysis.patterns.match import Match, whole_node
from rooflight.analysis.patterns.reader import WRAPPERS, Reader, data_inputs
from rooflight.records.graph import Node
from rooflight.records.ops import ATTENTION_OPS, BATCHED_MATMUL_OPS

FUSED = (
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
_ON_WEIGHTS = WRAPPERS | {"Reshape", "Mul", "Where", "DynamicQuantizeLinear"}
_ON_SCORES = _ON_WEIGHTS | {"Add", "Sub", "Div", "Tanh", "Clip", "Max"}


def find(reader: Reader) -> Iterator[Match]:
    for node in reader.nodes(*FUSED):
        yield whole_node("attention", node)
    for softmax in reader.nodes("Softmax"):
        before = _nearest_product(reader, reader.upstream(softmax.inputs[0], _ON_SCORES))
        after = _nearest_product(reader, reader.downstream(softmax.outputs[0], _ON_WEIGHTS))
        if before and after:
            guards = [user for user in reader.users(softmax.outputs[0]) if user.op == "IsNaN"]
            nodes = [*reversed(before), softmax, *guards, *after]
            made = {name for node in nodes for name in node.outputs}
            read = (name for node in nodes for name in data_inputs(node) if name not in made)
            inputs = tuple(dict.fromkeys(name for name in read if reader.number(name) is None))
            names = reader.in_order(node.name for node in nodes)
            yield Match("attention", "decomposed", names, inputs, after[-1].outputs[:1])


def _nearest_product(reader: Reader, paths: Iterator[tuple[Node, ...]]) -> tuple[Node, ...] | None:
    """The path to a product of two activations. One with a weight is a classifier's, or a router's."""
    for path in paths:
        node = path[-1]
        if node.op in _PRODUCTS and len(node.inputs) > 1 and not any(map(reader.is_constant, node.inputs[:2])):
            return path
    return None
