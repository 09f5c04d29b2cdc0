"""The Where(IsNaN(p), 0, p) that PyTorch exports after attention's softmax, in case a whole row is masked."""

from collections.abc import Iterator
from typing import NamedTuple

from rooflight import units
from rooflight.analysis.advice.finding import Finding, finding, time_in_words, time_ms, timed_kernels
from rooflight.analysis.results import Analysis
from rooflight.records.graph import Graph, Node
from rooflight.records.ops import PRODUCT_OPS


class _Guard(NamedTuple):
    softmax: Node
    test: Node  # the IsNaN
    choice: Node  # the Where


def find(analysis: Analysis) -> Iterator[Finding]:
    graph = analysis.run.graph
    guards = list(_guards(graph))
    nodes = {node.name for guard in guards for node in (guard.test, guard.choice)}
    members = [r for r in timed_kernels(analysis) if r.kernel.source_nodes and nodes.issuperset(r.kernel.source_nodes)]
    if not members:
        return
    text = (
        f"PyTorch put a NaN guard, Where(IsNaN(p), 0, p), after {units.count(len(guards), 'softmax node')}. The guards "
        f"take {time_in_words(analysis, members)}, and change nothing unless a mask hides a whole row. "
    )
    fix = None
    if all(_an_input_can_hide_a_row(graph, guard.softmax) for guard in guards):
        text += "Here an input could fill a row with -inf. Export the model with a mask that it makes finite itself."
    else:
        text += "The fix drops those for which the graph rules that out."
        fix = "drop-nan-guards"
    yield finding(analysis, "nan-guards", "Drop the NaN guards after softmax", text, time_ms(members), members, fix)


def _guards(graph: Graph) -> Iterator[_Guard]:
    for node in graph.nodes:
        if node.op == "Where" and len(node.inputs) == 3:
            test, softmax = graph.producers.get(node.inputs[0]), graph.producers.get(node.inputs[2])
            if test and softmax and (test.op, softmax.op) == ("IsNaN", "Softmax") and test.inputs == node.inputs[2:]:
                yield _Guard(softmax, test, node)


def _an_input_can_hide_a_row(graph: Graph, softmax: Node) -> bool:
    """Tells whether the softmax's mask is a float input, or is made of an input's values and an infinity."""
    sources = [graph.value(name) for name in _mask_sources(graph, softmax)]
    inputs = [value for value in sources if not value.constant]
    # A graph records every small constant's value, unless that is not finite.
    has_infinity = any(value.constant and value.shape in ((), (1,)) and value.data is None for value in sources)
    return any(has_infinity or "float" in (value.dtype or "") for value in inputs)


def _mask_sources(graph: Graph, softmax: Node) -> Iterator[str]:
    """Yields the inputs and constants whose values reach the softmax other than through a matrix product."""
    pending, seen = list(softmax.inputs), set(softmax.inputs)
    while pending:
        name = pending.pop()
        node = graph.producers.get(name)
        if node is None:
            yield name
        elif node.op not in PRODUCT_OPS and node.op not in ("Einsum", "Shape", "Size"):
            new = set(filter(None, node.inputs)) - seen
            seen |= new
            pending += new
