"""Matches a KV cache that is copied whole to append a few tokens.

That is a model input which is joined to new values, used in attention, and returned as an output.
"""

from collections.abc import Iterator

from rooflight.analysis.patterns.attention import FUSED_ATTENTION_OPS
from rooflight.analysis.patterns.match import Match
from rooflight.analysis.patterns.reader import DATA_MOVEMENT_OPS, TRANSPARENT_OPS, Reader, data_inputs
from rooflight.records.ops import BATCHED_MATMUL_OPS

_VARIANTS = {"Concat": "concatenation", "ScatterND": "scatter", "ScatterElements": "scatter"}
_ATTENTION_CONSUMERS = BATCHED_MATMUL_OPS.union(FUSED_ATTENTION_OPS)
_PASS_THROUGH_OPS = TRANSPARENT_OPS | DATA_MOVEMENT_OPS


def find(reader: Reader) -> Iterator[Match]:
    graph = reader.graph
    bodies = [body for node in graph.nodes for body in node.bodies.values()]
    inputs = {*graph.inputs, *(name for body in bodies for name in body.inputs)}
    outputs = {*graph.outputs, *(name for body in bodies for name in body.outputs)}
    for node in reader.nodes(*_VARIANTS):
        past, present = node.inputs[0], node.outputs[0]
        before = (
            path[-1].inputs[0] for path in reader.upstream(past, _PASS_THROUGH_OPS) if path[-1].op in _PASS_THROUGH_OPS
        )
        if len(node.inputs) < 2 or not (past in inputs or any(name in inputs for name in before)):
            continue
        after = [path[-1] for path in reader.downstream(present, _PASS_THROUGH_OPS | {"Concat", "Mul"})]
        passed_on = {
            present,
            *(each.outputs[0] for each in after if each.op in _PASS_THROUGH_OPS or each.op == "Concat"),
        }
        attended = any(
            each.op in _ATTENTION_CONSUMERS and not any(map(reader.is_constant, each.inputs[:2])) for each in after
        )
        if attended and not passed_on.isdisjoint(outputs):
            yield Match("kv_cache_copy", "decomposed", (node.name,), data_inputs(node), (present,), _VARIANTS[node.op])
