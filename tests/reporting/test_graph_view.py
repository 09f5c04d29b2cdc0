"""The graph view's data, and the export for Model Explorer."""

import json

import pytest

from rooflight.analysis.analyse import analyse
from rooflight.reporting.export import model_explorer
from rooflight.reporting.graph_view import graph_data, graph_html
from tests.analysis.machine import analysed
from tests.analysis.test_module_graph import synthetic_decoder
from tests.reporting.synthetic import HOSTILE, add, hostile_run, matmul, run_of


def test_a_node_sums_its_repeats():
    layers = graph_data(analysed(*synthetic_decoder(4)))["root"]["children"][1]
    assert (layers["repeats"], layers["ms"], layers["share"], layers["error"]) == (4, 16, "80%", None)
    assert layers["children"][1]["kernels"] == [3, 6, 9, 12]


def test_a_module_takes_the_largest_error_inside_it():
    run = run_of([matmul("/enc/a"), add("/enc/b"), add("/dec/c")])
    encoder, decoder = graph_data(analyse(run), {"/enc/a": 0.02, "/enc/b": 0.5})["root"]["children"]
    assert (encoder["error"], encoder["children"][0]["error"], decoder["error"]) == (0.5, 0.02, None)


def test_an_unknown_time_stays_unknown():
    [node] = graph_data(analyse(run_of([add(time_ms=None)])))["root"]["children"]
    assert (node["ms"], node["time"]) == (None, "unknown")


@pytest.mark.parametrize("text", HOSTILE[:2])
def test_text_from_the_model_cannot_end_the_script(text):
    html = str(graph_html(analyse(hostile_run(text))))
    assert text not in html
    assert html.count("</script") == 1


def test_model_explorer_gets_every_kernel_with_its_module_and_edges():
    collection = json.loads(model_explorer.encode(analysed(*synthetic_decoder(2))))
    [graph] = collection["graphs"]
    nodes = {node["id"]: node for node in graph["nodes"]}
    assert collection["label"]
    assert len(nodes) == 1 + 8
    second_add = nodes["6"]
    assert (second_add["label"], second_add["namespace"]) == ("Add", "layers.1")
    assert second_add["incomingEdges"] == [
        {"sourceNodeId": "3", "sourceNodeOutputId": "0", "targetNodeInputId": "0"},
        {"sourceNodeId": "5", "sourceNodeOutputId": "0", "targetNodeInputId": "1"},
    ]
    assert nodes["0"]["incomingEdges"][0]["sourceNodeId"] == "inputs"
    assert graph["groupNodeAttributes"]["layers.1/mlp"]["time"] == "3.00 ms"
