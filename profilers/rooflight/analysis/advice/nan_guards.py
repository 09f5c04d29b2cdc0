"""The Where(IsNaN(p), 0, p) that PyTorch exports after attention's softmax, in case a whole row is masked."""

from collections.abc import Iterator

from rooflight import units
from rooflight.analysis.advice.finding import Finding, finding, time_in_words, time_ms, timed_kernels
from rooflight.analysis.results import Analysis
from rooflight.records.graph import Graph


def find(analysis: Analysis) -> Iterator[Finding]:
    guards = list(_guards(analysis.run.graph))
    nodes = {name for guard in guards for name in guard}
    members = [r for r in timed_kernels(analysis) if r.kernel.source_nodes and nodes.issuperset(r.kernel.source_nodes)]
    if not members:
        return
    text = (
        f"PyTorch put a NaN guard, Where(IsNaN(p), 0, p), after {units.count(len(guards), 'softmax node')}. The guards "
        f"take {time_in_words(analysis, members)}, and change nothing unless a mask hides a whole row. The fix drops "
        "those for which the graph rules that out."
    )
    yield finding(
        analysis, "nan-guards", "Drop the NaN guards after softmax", text, time_ms(members), members, "drop-nan-guards"
    )


def _guards(graph: Graph) -> Iterator[tuple[str, str]]:
    """Gives the names of each guard's IsNaN and Where."""
    for node in graph.nodes:
        if node.op == "Where" and len(node.inputs) == 3:
            test, softmax = graph.producers.get(node.inputs[0]), graph.producers.get(node.inputs[2])
            if test and softmax and (test.op, softmax.op) == ("IsNaN", "Softmax") and test.inputs == node.inputs[2:]:
                yield test.name, node.name
