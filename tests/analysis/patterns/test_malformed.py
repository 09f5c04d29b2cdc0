"""A stored run or an imported trace can hold any graph at all."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from rooflight.analysis.patterns.find import find_patterns
from rooflight.models.describe import describe
from rooflight.records.graph import Graph, Node, Value
from tests.analysis.patterns.spellings import SPELLINGS, Sketch, rotary_model
from tests.analysis.patterns.test_blocks import CASES, INPUTS
from tests.graphs import value


def _sound_graphs():
    yield from (describe(rotary_model(how)) for how in SPELLINGS.values())
    for build, _ in CASES.values():
        g = Sketch()
        build(g)
        yield describe(g.model([*INPUTS, value("unused")], g.nodes[-1].output[0]))


GRAPHS = list(_sound_graphs())
OPS = sorted({node.op for graph in GRAPHS for node in graph.nodes} | {"DequantizeLinear", "Size", "Tile"})
ODD = st.sampled_from([None, "inf", 0, -1, 7, -(2**63), 1.5, [], [0], [-1, 2], ["a"], [None], [[1]]])
NUMBERS = st.none() | st.lists(st.sampled_from([0, 1, -1, 2, 0.5, 1e300, 2**63 - 1]), max_size=3).map(tuple)
SHAPES = st.none() | st.lists(st.sampled_from([0, 1, 2, -1, "n", None]), max_size=3).map(tuple)


@st.composite
def damaged(draw):
    graph = draw(st.sampled_from(GRAPHS))
    nodes, values = list(graph.nodes), dict(graph.values)
    names = st.sampled_from(["", *values, *graph.producers])
    changes = {
        "op": st.sampled_from(OPS),
        "name": st.sampled_from([node.name for node in nodes]),
        "inputs": st.lists(names, max_size=5).map(tuple),
        "outputs": st.lists(names, max_size=3).map(tuple),
        "attributes": st.dictionaries(st.sampled_from(["axis", "axes", "split", "starts", "perm", "start"]), ODD),
    }
    for field in draw(st.lists(st.sampled_from([*changes, "value"]), min_size=1, max_size=5)):
        if field == "value":
            values[draw(names)] = Value(shape=draw(SHAPES), constant=draw(st.booleans()), data=draw(NUMBERS))
        else:
            index = draw(st.integers(0, len(nodes) - 1))
            nodes[index] = replace(nodes[index], **{field: draw(changes[field])})
    return Graph(tuple(nodes), graph.inputs, graph.outputs, values)


@settings(max_examples=500)
@given(damaged())
def test_matches_name_real_nodes_and_share_none(graph):
    names = Counter(name for match in find_patterns(graph) for name in match.nodes)
    assert set(names) <= set(graph.by_name)
    assert set(names.values()) <= {1}


@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize("ring", [False, True])
def test_a_long_chain_or_a_ring_of_one_op_needs_no_deep_recursion(op, ring):
    nodes = [Node(f"n{i}", op, (f"v{i}", f"v{i}"), (f"v{(i + 1) % (1200 + (not ring))}",)) for i in range(1200)]
    assert {match.form for match in find_patterns(Graph(tuple(nodes)))} <= {"fused"} or op in ("Shape", "Size")
