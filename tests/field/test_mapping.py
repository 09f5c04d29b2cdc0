"""Kernels are traced to the right nodes, or to none."""

import numpy as np
import pytest
from onnx import TensorProto

from rooflight.analysis.analyse import analyse
from tests.field.traces import by_op, imported, ones, profiled, record, synthetic_trace, warning_codes
from tests.graphs import const, graph, model, node, saved, value, weight
from tests.runs import kernel, structure, synthetic_run


def recurrent_sources(folder, nodes, inputs, outputs, weights):
    """Profiles on OpenVINO, and returns the results that have recurrent nodes, with those nodes' names."""
    path = saved(model(nodes, inputs, [value(name) for name in outputs], [*weights, const("axis", [1])]), folder)
    analysis = profiled(path, "openvino")
    recurrent = {each.name for each in nodes if each.op_type in ("LSTM", "GRU", "RNN")}
    found = [(result, recurrent.intersection(result.kernel.source_nodes)) for result in analysis.kernels]
    return [(result, names) for result, names in found if names]


def test_stacked_lstms_on_openvino(tmp_path):
    nodes = [
        node("Transpose", "x", "steps", perm=[1, 0, 2]),
        node("LSTM", "steps w1 r1", "y1 h1 c1", "first", hidden_size=32),
        node("Squeeze", "y1 axis", "middle"),
        node("LSTM", "middle w2 r2", "y2 h2 c2", "second", hidden_size=32),
        node("Squeeze", "y2 axis", "last"),
        node("Transpose", "last", "by_batch", perm=[1, 0, 2]),
        node("MatMul", "by_batch w", "y"),
        node("Concat", "h1 c1 h2 c2", "state", axis=0),
    ]
    weights = [
        weight("w1", 1, 128, 48),
        *(weight(name, 1, 128, 32) for name in ("r1", "w2", "r2")),
        weight("w", 32, 48),
    ]
    found = recurrent_sources(tmp_path, nodes, [value("x", [1, 1, 48])], ["y", "state"], weights)
    assert [(result.kernel.op, names) for result, names in found] == [("RNNSeq", {"first"}), ("RNNSeq", {"second"})]


def test_each_kind_of_recurrent_layer_on_openvino(tmp_path):
    nodes = [
        node("GRU", "x gw gr", "g", "gru", hidden_size=8, linear_before_reset=1),
        node("Squeeze", "g axis", "g2"),
        node("LSTM", "g2 bw br", "b", "both_ways", hidden_size=4, direction="bidirectional"),
        node("Transpose", "b", "b2", perm=[0, 2, 1, 3]),
        node("Reshape", "b2 flat", "b3"),
        node("RNN", "b3 rw rr", "r", "rnn", hidden_size=8),
        node("Squeeze", "r axis", "r2"),
        node("LSTM", "r2 lw lr", "l", "looped", hidden_size=8, activations=["Sigmoid", "Relu", "Tanh"]),
        node("MatMul", "l w", "y"),
    ]
    shapes = {"gw": (24, 6), "gr": (24, 8), "rw": (8, 8), "rr": (8, 8), "lw": (32, 8), "lr": (32, 8)}
    weights = [weight(name, 1, *shape) for name, shape in shapes.items()]
    weights += [weight("bw", 2, 16, 8), weight("br", 2, 16, 4), weight("w", 8, 4), const("flat", [0, 0, -1])]
    found = recurrent_sources(tmp_path, nodes, [value("x", [5, 1, 6])], ["y"], weights)
    assert [names for _, names in found] == [{"gru"}, {"both_ways"}, {"both_ways"}, {"rnn"}, {"looped"}]
    assert found[-1][0].flops == 5 * (2 * 2 * 32 * 8 + 3 * 32)


def test_a_quantized_lstm_that_writes_the_models_output_on_openvino(tmp_path):
    operands = "x w r - - - - - scale zero scale zero"
    attributes = {"domain": "com.microsoft", "hidden_size": 4, "direction": "bidirectional"}
    weights = [const("w", np.ones((2, 6, 16)), np.int8), const("r", np.ones((2, 4, 16)), np.int8)]
    weights += [const("scale", [0.1, 0.1], np.float32), const("zero", [0, 0], np.int8)]
    nodes = [node("DynamicQuantizeLSTM", operands, "y h c", "lstm", **attributes)]
    proto = model(nodes, [value("x", [5, 1, 6])], [value("y")], weights, domains={"com.microsoft": 1})
    layers = by_op(profiled(saved(proto, tmp_path), "openvino"), "RNNSeq")
    assert [result.kernel.source_nodes for result in layers] == [("lstm",), ("lstm",)]


def twins(folder, weight_rows):
    """An If whose branches have the same node names, as in a merged decoder."""

    def branch(name, source):
        nodes = [node("Relu", source, "r", "activate"), node("MatMul", f"r {name}_w", name, "project")]
        return graph(nodes, [], [value(name)])

    choice = node("If", "use_cache", "y", then_branch=branch("cached", "past"), else_branch=branch("fresh", "tokens"))
    inputs = [value("tokens", [1, "n"]), value("past", [1, 64]), value("use_cache", [1], TensorProto.BOOL)]
    weights = [weight("cached_w", 64, 512), weight("fresh_w", weight_rows, 512)]
    return saved(model([choice], inputs, [value("y")], weights), folder)


@pytest.mark.parametrize(("use_cache", "name", "width"), [(True, "past", 64), (False, "tokens", 8)])
def test_branches_with_the_same_names_are_told_apart_by_their_shapes(tmp_path, use_cache, name, width):
    path = twins(tmp_path, 8)
    analysis = imported(record(path, tokens=ones(1, 8), past=ones(1, 64), use_cache=np.array([use_cache])), path)
    assert {info.name: info.shape for info in analysis.run.inputs} == {name: (1, width), "use_cache": (1,)}
    (project,) = by_op(analysis, "MatMul")
    assert (project.kernel.name, project.bytes) == ("project", 4 * (width + width * 512 + 512))
    (source,) = project.kernel.source_nodes
    assert analysis.run.graph.by_name[source].inputs[1] == ("cached_w" if use_cache else "fresh_w")


def test_branches_that_cannot_be_told_apart_give_a_warning_and_no_input_shapes(tmp_path):
    path = twins(tmp_path, 64)
    analysis = imported(record(path, tokens=ones(1, 64), past=ones(1, 64), use_cache=np.array([True])), path)
    assert "branch-unknown" in warning_codes(analysis)
    assert [info.name for info in analysis.run.inputs] == ["use_cache"]


def gelu(source, name):
    return [
        node("Div", f"{source} root", f"{name}_scaled", f"{name}/div"),
        node("Erf", f"{name}_scaled", f"{name}_erf", f"{name}/erf"),
        node("Add", f"{name}_erf one", f"{name}_sum", f"{name}/add"),
        node("Mul", f"{source} {name}_sum", f"{name}_product", f"{name}/mul"),
        node("Mul", f"{name}_product half", name, f"{name}/halve"),
    ]


GELU_CONSTANTS = [const(name, number, np.float32) for name, number in {"root": 2**0.5, "one": 1, "half": 0.5}.items()]


def test_imported_gelu_fusions_have_their_own_nodes(tmp_path):
    nodes = [node("MatMul", "x w", "a"), *gelu("a", "first"), node("MatMul", "first w", "b"), *gelu("b", "second")]
    nodes.append(node("MatMul", "second w", "y"))
    path = saved(model(nodes, [value("x", [2, 4, 8])], [value("y")], [weight("w", 8, 8), *GELU_CONSTANTS]), tmp_path)
    analysis = imported(record(path, x=ones(2, 4, 8)), path)
    steps = ("div", "erf", "add", "mul", "halve")
    expected = [tuple(f"{name}/{step}" for step in steps) for name in ("first", "second")]
    assert [result.kernel.source_nodes for result in by_op(analysis, "Gelu")] == expected
    assert [len(result.kernel.source_nodes) for result in by_op(analysis, "MatMul")] == [1, 1, 1]


def test_a_model_that_is_one_fusion_is_still_used(tmp_path):
    path = saved(model(gelu("x", "y"), [value("x", [4, 8])], [value("y")], GELU_CONSTANTS), tmp_path)
    assert imported(record(path, x=ones(4, 8)), path).traced_share == 1


def test_a_kernel_whose_nodes_cannot_account_for_it_is_not_traced():
    kernels = [kernel("turn", "RNNSeq", outputs="a", domain="openvino"), kernel("neg", "Neg", inputs="a", outputs="y")]
    analysis = analyse(synthetic_run(kernels, graph=structure("turn Transpose x -> a", "neg Neg a -> y")))
    assert [result.kernel.source_nodes for result in analysis.kernels] == [(), ("neg",)]
    assert analysis.traced_share == 0.5
    assert "source-nodes-unknown" in warning_codes(analysis)


def test_a_model_that_shares_only_names_with_the_trace_is_not_used(tmp_path):
    path = saved(model([node("Relu", "x", "y", "node_0")], [value("x", [4, 8])], [value("y")]), tmp_path)
    analysis = imported(synthetic_trace(tmp_path, ("node_0", "MatMul", "CPU", [4, 8], [4, 8])), path)
    assert "model-does-not-match" in warning_codes(analysis)
