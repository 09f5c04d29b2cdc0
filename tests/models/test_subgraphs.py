from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto
from onnx.reference import ReferenceEvaluator

from rooflight.errors import RooflightError
from rooflight.models.extraction import SubgraphExtractor
from rooflight.models.passes.remove_inserted_casts import RemoveInsertedCastsPass
from rooflight.models.subgraphs import repeated, with_constant_shape_inputs, with_shape_output
from tests.graphs import const, loop, model, node, value

X = np.array([[1, 2], [3, 4]], np.float32)


def extractor():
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


def test_a_subgraph_stops_at_its_feeds_and_brings_what_makes_its_weights():
    subgraph = extractor().extract_subgraph(["c"], {"a": X, "x": X})
    assert [each.op_type for each in subgraph.proto.graph.node] == ["Transpose", "MatMul", "Split", "Add"]
    assert list(subgraph.feeds) == ["a"]
    assert run(subgraph) == [[[4], [10]]]  # the rows of X times w's transpose are (1, 3) and (3, 7)


def test_a_value_that_nothing_gives_is_named():
    with pytest.raises(RooflightError, match="'x' is not known"):
        extractor().extract_subgraph(["a"], {})


def test_a_loop_brings_the_weights_of_its_body_and_a_body_s_node_those_around_it():
    looping = SubgraphExtractor(loop(3), Path())
    state = np.ones((4, 32), np.float32)
    assert {each.name for each in looping.extract_subgraph(["y"], {"x": state}).proto.graph.initializer} == {
        "w",
        "true",
        "trips",
    }
    assert [each.name for each in looping.extract_subgraph(["h"], {"s": state}).proto.graph.initializer] == ["w"]


def test_a_long_chain_needs_no_recursion():
    nodes = [node("Neg", f"t{index}", f"t{index + 1}") for index in range(3000)]
    chain = SubgraphExtractor(model(nodes, [value("t0", [2, 2])], [value("t3000")]), Path())
    assert len(chain.extract_subgraph(["t3000"], {"t0": X}).proto.graph.node) == 3000


def test_steering_values_become_constants_unless_nothing_else_is_fed():
    fixed = with_constant_shape_inputs(extractor().extract_subgraph(["y"], {"c": X, "shape": np.array([4])}))
    assert list(fixed.feeds) == [each.name for each in fixed.proto.graph.input] == ["c"]
    assert run(fixed) == [[1, 2, 3, 4]]
    assert list(with_constant_shape_inputs(extractor().extract_subgraph(["a"], {"x": np.array([4])})).feeds) == ["x"]


def test_copies_share_their_weights_and_have_inputs_of_their_own_on_request():
    one = extractor().extract_subgraph(["b"], {"a": X})
    assert run(repeated(one, 3, own_inputs=False)) == [[[1, 3], [3, 7]]] * 3
    apart = repeated(one, 2, own_inputs=True)
    assert run(apart, **{"a#1": -X}) == [[[1, 3], [3, 7]], [[-1, -3], [-3, -7]]]
    assert len(apart.proto.graph.initializer) == 1


def test_a_shape_output_is_on_the_host_in_every_copy():
    copies = repeated(with_shape_output(extractor().extract_subgraph(["a"], {"x": X})), 2, own_inputs=False)
    assert run(copies) == [[2, 2], [2, 2]]
    assert copies.on_host == tuple(each.name for each in copies.proto.graph.output)


def test_an_op_between_inserted_casts_is_extracted_without_them():
    nodes = [
        node("Cast", "w", "wide_w", "wide_1", to=TensorProto.FLOAT),
        node("Cast", "x", "wide_x", "wide_2", to=TensorProto.FLOAT),
        node("Add", "wide_x wide_w", "wide_y", "add"),
        node("Cast", "wide_y", "y", "wide_3", to=TensorProto.FLOAT16),
    ]
    ends = [value(name, [2, 2], TensorProto.FLOAT16) for name in "xy"]
    proto = model(nodes, ends[:1], ends[1:], [const("w", 10, np.float16)])
    without_casts = SubgraphExtractor(proto, Path(), RemoveInsertedCastsPass("wide_"))
    subgraph = without_casts.extract_subgraph(["y"], {"x": X.astype(np.float16)})
    assert [(each.op_type, *each.input) for each in subgraph.proto.graph.node] == [("Add", "x", "w")]
    assert run(subgraph) == [[[11, 12], [13, 14]]]
