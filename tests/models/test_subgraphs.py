from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto
from onnx.reference import ReferenceEvaluator

from rooflight.errors import RooflightError
from rooflight.execution.worker import trivial
from rooflight.models.subgraphs import SubgraphExtractor, repeated, with_fixed_steering
from tests.graphs import const, loop, model, node, value

X = np.array([[1, 2], [3, 4]], np.float32)


def cutter():
    nodes = [
        node("Neg", "x", "a"),
        node("Transpose", "w", "wt"),
        node("MatMul", "a wt", "b"),
        node("Split", "b", "left right", axis=1),
        node("Add", "right left", "c"),
        node("Reshape", "c shape", "y"),
    ]
    inputs = [value("x", [2, 2]), value("shape", [1], TensorProto.INT64)]
    return SubgraphExtractor(model(nodes, inputs, [value("y")], [const("w", [[1, 0], [1, 1]], np.float32)]), Path())


def run(subgraph, **more):
    return [each.tolist() for each in ReferenceEvaluator(subgraph.proto).run(None, {**subgraph.feeds, **more})]


def test_a_cut_stops_at_its_feeds_and_brings_what_makes_its_weights():
    subgraph = cutter().cut(["c"], {"a": X, "x": X})
    assert [each.op_type for each in subgraph.proto.graph.node] == ["Transpose", "MatMul", "Split", "Add"]
    assert list(subgraph.feeds) == ["a"]
    assert run(subgraph) == [[[4], [10]]]  # the rows of X times w's transpose are (1, 3) and (3, 7)


def test_a_value_that_nothing_gives_is_named():
    with pytest.raises(RooflightError, match="'x' is not known"):
        cutter().cut(["a"], {})


def test_a_loop_brings_the_weights_of_its_body_and_a_body_s_node_those_around_it():
    looping = SubgraphExtractor(loop(3), Path())
    state = np.ones((4, 32), np.float32)
    assert {each.name for each in looping.cut(["y"], {"x": state}).proto.graph.initializer} == {"w", "true", "trips"}
    assert [each.name for each in looping.cut(["h"], {"s": state}).proto.graph.initializer] == ["w"]


def test_a_long_chain_needs_no_recursion():
    nodes = [node("Neg", f"t{index}", f"t{index + 1}") for index in range(3000)]
    chain = SubgraphExtractor(model(nodes, [value("t0", [2, 2])], [value("t3000")]), Path())
    assert len(chain.cut(["t3000"], {"t0": X}).proto.graph.node) == 3000


def test_steering_values_become_constants_unless_nothing_else_is_fed():
    fixed = with_fixed_steering(cutter().cut(["y"], {"c": X, "shape": np.array([4])}))
    assert list(fixed.feeds) == [each.name for each in fixed.proto.graph.input] == ["c"]
    assert run(fixed) == [[1, 2, 3, 4]]
    assert list(with_fixed_steering(cutter().cut(["a"], {"x": np.array([4])})).feeds) == ["x"]


def test_copies_share_their_weights_and_have_inputs_of_their_own_on_request():
    one = cutter().cut(["b"], {"a": X})
    assert run(repeated(one, 3, own_inputs=False)) == [[[1, 3], [3, 7]]] * 3
    apart = repeated(one, 2, own_inputs=True)
    assert run(apart, **{"a#1": -X}) == [[[1, 3], [3, 7]], [[-1, -3], [-3, -7]]]
    assert len(apart.proto.graph.initializer) == 1


def test_the_model_that_is_written_out_by_hand_is_valid():
    proto = onnx.load_from_string(trivial.MODEL)
    onnx.checker.check_model(proto, full_check=True)
    assert ReferenceEvaluator(proto).run(None, {"x": np.array([-1, 2, -3, 4], "f")})[0].tolist() == [0, 2, 0, 4]
