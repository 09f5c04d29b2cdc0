"""Inputs are named a, b, c here, so that only the graph's structure can tell what they are for."""

import numpy as np
import pytest
from onnx import TensorProto as T
from onnx import helper

from rooflight.errors import RooflightError
from rooflight.records import elements
from tests.graphs import const, graph, loop, model, node, value, weight
from tests.models.inputs.planning import plan, plans, run, shapes

Y = [helper.make_empty_tensor_value_info("y")]
OPEN = ["d0", "d1"]


@pytest.mark.parametrize(
    ("before", "largest"),
    [
        ([node("Identity", "a", "i")], 9),
        ([node("Add", "a two", "i")], 7),
        ([node("Mul", "a two", "m"), node("Cast", "m", "c", to=T.INT32), node("Flatten", "c", "i")], 4),
    ],
)
def test_indices_fill_the_table_that_they_reach(tmp_path, before, largest):
    weights = [weight("table", 10, 4), const("two", 2)]
    proto = model([*before, node("Gather", "table i", "y")], [value("a", OPEN, T.INT64)], Y, weights)
    ids = plan(proto, tmp_path).feeds(0)["a"]
    assert (ids.shape, ids.min(), ids.max()) == ((1, 128), 0, largest)


def test_the_smallest_table_decides_even_behind_a_cast_or_in_a_branch(tmp_path):
    branch = graph([node("Cast", "small", "t", to=T.FLOAT), node("Gather", "t a", "g", axis=1)], [], [value("g")])
    nodes = [node("Gather", "large a", "z"), node("If", "b", "y", then_branch=branch, else_branch=branch)]
    weights = [weight("large", 99, 4), weight("small", 50, 3, dtype=np.float16)]
    proto = model(nodes, [value("a", OPEN, T.INT64), value("b", [], T.BOOL)], Y, weights)
    assert plan(proto, tmp_path).feeds(0)["a"].max() == 2


def test_a_mask_keeps_everything_and_lengths_match_the_sequence(tmp_path):
    nodes = [
        node("Gather", "table a", "y"),
        node("Sub", "one b", "dropped"),
        node("Range", "zero n one", "steps"),
        node("Unsqueeze", "c axis", "column"),
        node("Less", "steps column", "real"),
    ]
    inputs = [value("a", OPEN, T.INT64), value("b", OPEN, T.INT64), value("c", ["d0"], T.INT64)]
    weights = [weight("table", 9, 4), const("zero", 0), const("one", 1), const("n", 500), const("axis", [1])]
    planned = plan(model(nodes, inputs, Y, weights), tmp_path, dims={"d0": 2, "d1": 40})
    feeds = planned.feeds(0)
    assert (feeds["b"].tolist(), feeds["c"].tolist()) == ([[1] * 40] * 2, [40, 40])
    assert {info.origin for info in planned.infos} == {"given"}


def test_what_becomes_an_angle_is_a_position(tmp_path):
    nodes = [node("Cast", "a", "f", to=T.FLOAT), node("Mul", "f rates", "angles"), node("Cos", "angles", "y")]
    proto = model(nodes, [value("a", OPEN, T.INT64)], Y, [weight("rates", 32, 1)])
    assert plan(proto, tmp_path, tokens=5).feeds(0)["a"].tolist() == [[0, 1, 2, 3, 4]]


def test_a_mask_that_is_added_to_scores_is_zero(tmp_path):
    nodes = [node("Add", "a mask", "s"), node("Softmax", "s", "y")]
    assert not plan(model(nodes, [value("a", [4, 8]), value("mask", [4, 8])], Y), tmp_path).feeds(0)["mask"].any()


@pytest.mark.parametrize(
    ("nodes", "rank", "kernel", "expected"),
    [
        ([node("Conv", "a w", "y")], 4, (8, 3, 5, 5), (1, 3, 224, 224)),
        ([node("Conv", "a w", "y")], None, (8, 1, 5, 5), (1, 1, 224, 224)),
        ([node("Conv", "a w", "y")], 4, (8, 4, 3, 3), (1, 4, 64, 64)),
        ([node("Transpose", "a", "t", perm=[0, 3, 1, 2]), node("Conv", "t w", "y")], 4, (8, 3, 5, 5), (1, 224, 224, 3)),
        ([node("Unsqueeze", "a axis", "u"), node("Conv", "u w", "y")], 2, (2, 1, 10), (1, 80_000)),
        ([node("MatMul", "a w", "y")], 3, (48, 8), (1, 128, 48)),
        ([node("Gemm", "a w", "y", transB=1)], 2, (8, 48), (1, 48)),
        ([node("RNN", "a w w", "y", hidden_size=6)], 3, (1, 6, 6), (128, 1, 6)),
    ],
)
def test_open_axes_get_sizes_that_people_use(tmp_path, nodes, rank, kernel, expected):
    proto = model(nodes, [value("a", rank and [None] * rank)], Y, [weight("w", *kernel), const("axis", [1])])
    planned = plan(proto, tmp_path)
    assert (planned.infos[0].shape, planned.infos[0].origin) == (expected, "guessed")
    assert run(proto, planned.feeds(0))[0].size


def test_learned_positions_fix_the_input_size(tmp_path):
    nodes = [
        node("Conv", "a w", "c", strides=[2]),
        node("Transpose", "c", "t", perm=[0, 2, 1]),
        node("Add", "t p", "y"),
    ]
    proto = model(nodes, [value("a", [None] * 3)], Y, [weight("w", 8, 80, 2), weight("p", 150, 8)])
    assert shapes(plan(proto, tmp_path)) == {"a": (1, 80, 300)}


def test_compared_constants_are_tried_in_turn(tmp_path):
    nodes = [node("Equal", "a wide", "y"), node("Equal", "narrow a", "z")]
    proto = model(nodes, [value("a", [], T.INT64)], Y, [const("wide", 16000), const("narrow", 8000)])
    assert [each.feeds(0)["a"].item() for each in plans(proto, tmp_path)] == [16000, 8000]


def test_a_later_plan_fits_unnamed_axes_that_must_agree(tmp_path):
    proto = model([node("MatMul", "a b", "y")], [value("a", [None, None]), value("b", [None, None])], Y)
    tried = plans(proto, tmp_path)
    assert len(tried) <= 6
    assert run(proto, tried[-1].feeds(0))[0].size > 1


def test_seeds_change_values_but_not_shapes(tmp_path):
    planned = plan(model([node("Log", "a", "y")], [value("a", OPEN)], Y), tmp_path)
    first, again, other = (planned.feeds(seed)["a"] for seed in (1, 1, 2))
    assert first.shape == other.shape
    assert (first == again).all()
    assert (first != other).any()
    assert first.min() > 0


@pytest.mark.parametrize("element", elements.ELEMENTS.values(), ids=lambda element: element.name)
@pytest.mark.parametrize("shape", [[], [3, 5]], ids=["scalar", "matrix"])
def test_every_element_type_is_fed(tmp_path, element, shape):
    array = plan(model([node("Identity", "a", "y")], [value("a", shape, element.onnx)], Y), tmp_path).feeds(0)["a"]
    assert (array.dtype, list(array.shape)) == (helper.tensor_dtype_to_np_dtype(element.onnx), shape)


def test_maps_sequences_and_optionals_are_fed(tmp_path):
    scalar, row = (helper.make_tensor_type_proto(T.FLOAT, shape) for shape in ([], [2]))
    types = {
        "a": helper.make_map_type_proto(T.STRING, scalar),
        "b": helper.make_sequence_type_proto(row),
        "c": helper.make_optional_type_proto(helper.make_sequence_type_proto(row)),
    }
    nodes = [node("DictVectorizer", "a", "y", domain="ai.onnx.ml", string_vocabulary=["age", "height"])]
    proto = model(nodes, [helper.make_value_info(*each) for each in types.items()], Y, domains={"ai.onnx.ml": 3})
    feeds = [each.feeds(0) for each in plans(proto, tmp_path)]
    assert run(proto, feeds[0])[0].tolist() == [[feeds[0]["a"]["age"], feeds[0]["a"]["height"]]]
    assert {item.shape for item in feeds[0]["b"] + feeds[0]["c"]} == {(2,)}
    assert feeds[-1]["c"] is None


def test_values_that_change_the_work_bring_a_warning(tmp_path):
    proto = loop(3)
    assert plan(proto, tmp_path).warnings == ()
    del proto.graph.initializer[-1]
    proto.graph.input.append(value("trips", [], T.INT64))
    planned = plan(proto, tmp_path)
    assert planned.feeds(0)["trips"] > 1
    assert "of 'trips' were guessed" in str(planned.warnings[0])


def test_reading_only_a_shape_brings_no_warning(tmp_path):
    nodes = [
        node("Shape", "a", "s"),
        node("ConstantOfShape", "s", "y"),
        node("Relu", "b", "r"),
        node("NonZero", "r", "z"),
    ]
    (warning,) = plan(model(nodes, [value("a", OPEN), value("b", OPEN)], Y), tmp_path).warnings
    assert "of 'b' were guessed" in str(warning)


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"dims": {"batch_sise": 2}}, "Did you mean 'batch_size'"),
        ({"dims": {"batch_size": -1}}, "negative"),
        ({"shapes": {"pixel": (1, 3)}}, "Did you mean 'pixels'"),
        ({"shapes": {"pixels": (1, 3, 4)}}, "Give 2 sizes"),
        ({"shapes": {"pixels": (1, 4)}}, "is 3 according to the model, but 4 according to shapes="),
        ({"shapes": {"pixels": (1, 3)}, "dims": {"batch_size": 2}}, "2 according to dims= for .batch_size., but 1"),
        ({"phase": "decode"}, "needs a KV cache"),
        ({"tokens": 8}, "dynamic sequence dimension"),
        ({"dims": {"batch_size": 10**400}}, "'pixels' is the largest.*memory"),
    ],
)
def test_a_mistaken_request_is_explained(tmp_path, request_, message):
    proto = model([node("Relu", "pixels", "y")], [value("pixels", ["batch_size", 3])], Y)
    with pytest.raises(RooflightError, match=message):
        plan(proto, tmp_path, **request_).feeds(0)
