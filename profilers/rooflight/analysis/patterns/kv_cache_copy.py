"""A KV cache that is copied whole to gain a few tokens: an input joined to new values, attended to, and returned."""

from collections.abc import Iterator

from rooflight.analysis.patterns.attention import FUSED as ATTENTION_OPS
from rooflight.analysis.patterns.match import Match
from rooflight.analysis.patterns.reader import MOVERS, WRAPPERS, Reader, data_inputs
from rooflight.records.ops import BATCHED_MATMUL_OPS

_SPELLINGS = {"Concat": "concatenation", "ScatterND": "scatter", "ScatterElements": "scatter"}
_ATTENDING = BATCHED_MATMUL_OPS.union(ATTENTION_OPS)
_MOVING = WRAPPERS | MOVERS


def find(reader: Reader) -> Iterator[Match]:
    graph = reader.graph
    bodies = [body for node in graph.nodes for body in node.bodies.values()]
    inputs = {*graph.inputs, *(name for body in bodies for name in body.inputs)}
    outputs = {*graph.outputs, *(name for body in bodies for name in body.outputs)}
    for node in reader.nodes(*_SPELLINGS):
        past, present = node.inputs[0], node.outputs[0]
        before = (path[-1].inputs[0] for path in reader.upstream(past, _MOVING) if path[-1].op in _MOVING)
        if len(node.inputs) < 2 or not (past in inputs or any(name in inputs for name in before)):
            continue
        after = [path[-1] for path in reader.downstream(present, _MOVING | {"Concat", "Mul"})]
        passed_on = {present, *(each.outputs[0] for each in after if each.op in _MOVING or each.op == "Concat")}
        attended = any(each.op in _ATTENDING and not any(map(reader.is_constant, each.inputs[:2])) for each in after)
        if attended and not passed_on.isdisjoint(outputs):
            yield Match("kv_cache_copy", "decomposed", (node.name,), data_inputs(node), (present,), _SPELLINGS[node.op])
