import subprocess
import sys

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import TensorProto, helper

from rooflight import limits
from rooflight.errors import RooflightError
from rooflight.models.file import open_model
from rooflight.models.shapes import with_shapes
from rooflight.models.weights import save_model
from tests.graphs import const, dense, graph, model, node, saved, value, weight

X = np.array([-2, 3], np.float32)


def function(name, inputs, outputs, nodes, **options):
    imports = [helper.make_opsetid("", 17), helper.make_opsetid("local", 1)]
    return helper.make_function("local", name, inputs.split(), outputs.split(), nodes, imports, **options)


def calling(nodes, functions):
    return model(nodes, [value("x", [2])], [value("y", [2])], domains={"local": 1}, functions=functions)


def run(opened, folder, **feeds):
    save_model(opened.proto, opened.folder, folder / "normalised.onnx")
    return ort.InferenceSession(folder / "normalised.onnx").run(None, {"x": X, **feeds})[0].tolist()


def test_a_tidy_model_is_not_rewritten(tmp_path):
    assert not open_model(saved(dense(), tmp_path)).rewritten


@pytest.mark.parametrize("names", [("", ""), ("same", "same"), ("Tanh_1", "")])
def test_nodes_get_unique_names(tmp_path, names):
    opened = open_model(saved(dense(names), tmp_path))
    assert opened.rewritten
    assert len({each.name for each in opened.graph.nodes} - {""}) == 2


def test_functions_are_inlined_under_their_callers_names(tmp_path):
    leaky = node("LeakyRelu", "a", "t", "act")
    leaky.attribute.add(name="alpha", ref_attr_name="slope", type=onnx.AttributeProto.FLOAT)
    default = [helper.make_attribute("slope", 0.5)]
    inner = function("Inner", "a low", "b", [leaky, node("Clip", "t low", "b", "clip")], attribute_protos=default)
    twice = [node("Inner", "a", "t", "one", domain="local"), node("Inner", "t", "b", "two", domain="local", slope=0.25)]
    proto = calling([node("Outer", "x", "y", "/block", domain="local")], [inner, function("Outer", "a", "b", twice)])
    opened = open_model(saved(proto, tmp_path))
    assert list(opened.graph.by_name) == ["/block/one/act", "/block/one/clip", "/block/two/act", "/block/two/clip"]
    assert run(opened, tmp_path) == [-2 * 0.5 * 0.25, 3]


def test_a_functions_subgraphs_and_large_constants_come_along(tmp_path):
    table = node("Constant", "", "table", value=const("table", np.arange(2000), np.float32))
    branch = graph([node("ReduceMax", "table", "top"), node("Add", "a top", "sum")], [], [value("sum", [2])])
    other = graph([node("Neg", "a", "sum")], [], [value("sum", [2])])
    yes = node("Constant", "", "yes", value=const("yes", True, bool))
    body = [table, yes, node("If", "yes", "b", then_branch=branch, else_branch=other)]
    calls = [node("F", "x", "h", domain="local"), node("F", "h", "y", domain="local")]
    opened = open_model(saved(calling(calls, [function("F", "a", "b", body)]), tmp_path))
    assert run(opened, tmp_path) == [-2 + 2 * 1999, 3 + 2 * 1999]


def test_functions_that_never_end_or_explode_are_refused(tmp_path):
    call = [node("F0", "x", "y", domain="local")]
    with pytest.raises(RooflightError, match="call themselves"):
        open_model(saved(calling(call, [function("F0", "x", "y", call)]), tmp_path))
    chains = [[node(f"F{i + 1}", f"v{j}", f"v{j + 1}", domain="local") for j in range(10)] for i in range(12)]
    tenfold = [function(f"F{i}", "v0", "v10", chain) for i, chain in enumerate(chains)]
    with pytest.raises(RooflightError, match="expand to"):
        open_model(saved(calling(call, tenfold), tmp_path))


def branching(then_nodes, else_nodes, before=(), after=()):
    then_branch, else_branch = (graph(nodes, [], [value("out", [2])]) for nodes in (then_nodes, else_nodes))
    nodes = [*before, node("If", "p", "y", then_branch=then_branch, else_branch=else_branch), *after]
    return model(nodes, [value("x", [2]), value("p", [], TensorProto.BOOL)], [value("y", [2])])


def test_branches_that_share_names_are_told_apart(tmp_path):
    proto = branching(
        [node("Neg", "x", "t"), node("Relu", "t", "out")], [node("Abs", "x", "t"), node("Neg", "t", "out")]
    )
    opened = open_model(saved(proto, tmp_path))
    assert len(opened.graph.producers) == 5
    assert [run(opened, tmp_path, p=np.array(p)) for p in (True, False)] == [[2, 0], [-2, -3]]


def test_nodes_are_sorted_also_by_what_their_bodies_read(tmp_path):
    proto = branching([node("Relu", "late", "out")], [node("Abs", "x", "out")], after=[node("Neg", "x", "late")])
    opened = open_model(saved(proto, tmp_path))
    assert opened.graph.nodes[0].op == "Neg"
    assert run(opened, tmp_path, p=np.array(True)) == [2, 0]


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [([node("Neg", "z", "y")], "produces the value 'z'"), ([node("Add", "x y", "y")], "its own output")],
)
def test_a_graph_with_no_order_is_refused(tmp_path, nodes, cause):
    with pytest.raises(RooflightError, match=cause):
        open_model(saved(model(nodes, [value("x", [2])], [value("y", [2])]), tmp_path))


@pytest.mark.parametrize("depth", [limits.NESTING_DEPTH + 1, 60])
def test_deep_nesting_is_refused(tmp_path, depth):
    proto = model([], [value("x", [2])], [value("x", [2])])
    inner = proto.graph
    for _ in range(depth):
        inner = inner.node.add(op_type="If", output=["y"]).attribute.add(name="then_branch").g
    inner.name = "innermost"
    with pytest.raises(RooflightError, match="nested more than"):
        open_model(saved(proto, tmp_path))


def test_shapes_follow_from_the_inputs(tmp_path):
    nodes = [node("MatMul", "x w", "h"), node("Secret", "h", "s", domain="acme"), node("Transpose", "s", "y")]
    proto = model(nodes, [value("x", ["n", 64])], [value("y")], [weight("w", 64, 32)], domains={"acme": 1})
    proto.graph.value_info.append(value("s", ["n", 8]))
    opened = open_model(saved(proto, tmp_path))
    shaped = with_shapes(opened, {"x": (5, 64)})
    assert [shaped.value(name).shape for name in "hy"] == [(5, 32), (8, 5)]
    assert opened.graph.value("x").shape == ("n", 64)
    assert with_shapes(opened, {"x": (5, 3, 1), "nobody": ()}).nodes == opened.graph.nodes


def test_shapes_follow_through_shape_arithmetic_in_an_old_opset(tmp_path):
    nodes = [
        node("Shape", "x", "s"),
        node("Gather", "s first", "n"),
        node("Div", "n two", "half"),
        node("Concat", "half rest", "target", axis=0),
        node("Reshape", "x target", "y"),
    ]
    weights = [const("first", [0]), const("two", 2), const("rest", [-1])]
    opened = open_model(saved(model(nodes, [value("x", ["n", 4])], [value("y")], weights, opset=11), tmp_path))
    assert with_shapes(opened, {"x": (6, 4)}).value("y").shape == (3, 8)


def test_a_function_may_return_its_input_or_more_than_is_asked_for(tmp_path):
    body = [node("Neg", "t", "negated"), node("Abs", "a", "t"), node("Relu", "a", "unwanted")]
    calls = [node("F", "x", "same negative", "f", domain="local"), node("Add", "same negative", "y", "add")]
    opened = open_model(saved(calling(calls, [function("F", "a", "a negated unwanted", body)]), tmp_path))
    assert opened.graph.inputs == ("x",)
    assert run(opened, tmp_path) == [-2 - 2, 3 - 3]


def test_a_function_that_reads_an_undefined_value_is_refused(tmp_path):
    proto = calling([node("F", "x", "y", domain="local")], [function("F", "a", "b", [node("Neg", "z", "b")])])
    with pytest.raises(RooflightError) as refusal:
        open_model(saved(proto, tmp_path))
    assert refusal.value.code == "damaged-model"


def test_a_model_that_needs_no_change_is_opened_without_onnx_ir(tmp_path):
    program = (
        "import sys; from rooflight.models.file import open_model; "
        "open_model(sys.argv[1]); sys.exit('onnx_ir' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program, saved(dense(), tmp_path)], check=True)
