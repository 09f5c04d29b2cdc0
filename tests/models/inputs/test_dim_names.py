"""What the names of dynamic dimensions do and do not say about their sizes."""

import numpy as np
import pytest
from onnx import TensorProto as T

from rooflight.errors import RooflightError
from rooflight.models.dim_names import formula_of
from rooflight.models.file import open_model
from rooflight.models.shapes import with_shapes
from rooflight.records.run import Decoding
from tests.graphs import const, model, node, saved, value, weight
from tests.models.inputs.planning import plan, plans, run, shapes
from tests.models.inputs.test_decoders import decoder

PLACEHOLDERS = ["", " ", "?", "??", "*", "None", "none", "null", "-1", -1, None, "unknown", "dynamic", "<any>"]
MADE_UP_NAMES = ["unk__12", "p2o.DynamicDimension.0", "DynamicDimension.3"]


def separate(**declared):
    """Returns a model whose inputs never meet, so that only their dimensions can relate them."""
    nodes = [node("Neg", name, f"{name}_out") for name in declared]
    return model(nodes, [value(*each) for each in declared.items()], [value(f"{name}_out") for name in declared])


def origins(planned):
    return [info.origin for info in planned.infos]


@pytest.mark.parametrize("dim", PLACEHOLDERS + MADE_UP_NAMES)
def test_a_placeholder_ties_no_axes(tmp_path, dim):
    proto = model([node("Conv", "x w", "y")], [value("x", [dim, 3, dim, dim])], [value("y")], [weight("w", 4, 3, 1, 1)])
    guessed = plan(proto, tmp_path)
    assert (shapes(guessed), guessed.dims) == ({"x": (1, 3, 224, 224)}, {})
    assert run(proto, plan(proto, tmp_path, shapes={"x": (2, 3, 6, 8)}).feeds(0))[0].shape == (2, 4, 6, 8)


@pytest.mark.parametrize("dim", ["?", *MADE_UP_NAMES])
def test_inputs_that_share_a_placeholder_may_differ_and_it_can_be_set_by_name(tmp_path, dim):
    proto, given = separate(a=[1, dim], b=[1, dim]), {"a": (1, 5), "b": (1, 7)}
    assert shapes(plan(proto, tmp_path, shapes=given)) == given
    assert shapes(plan(proto, tmp_path, dims={dim: 9})) == {"a": (1, 9), "b": (1, 9)}


def test_a_real_name_still_ties_its_axes(tmp_path):
    with pytest.raises(RooflightError, match=r"is 5 according to shapes= for 'a', but 7"):
        plan(separate(a=[1, "side", "side"]), tmp_path, shapes={"a": (1, 5, 7)})


@pytest.mark.parametrize("dims", [["?"] * 4, [None] * 4, [f"unk__{number}" for number in range(4)]])
def test_an_unnamed_mask_is_guessed_to_match_the_given_tokens(tmp_path, dims):
    planned = plan(separate(a=dims[:2], b=dims[2:]), tmp_path, shapes={"a": (2, 40)})
    assert (shapes(planned)["b"], origins(planned)) == ((2, 40), ["given", "guessed"])


def test_a_placeholder_does_not_carry_an_inputs_size_to_other_values(tmp_path):
    proto = model([node("Mystery", "x", "y", domain="mine")], [value("x", ["?", 4])], [value("y", ["?", 4])])
    assert with_shapes(open_model(saved(proto, tmp_path)), {"x": (7, 4)}).value("y").shape[0] != 7


@pytest.mark.parametrize(
    ("declared", "expected"),
    [
        ({"x": ["N", 45, 8], "state": [64, "N", 8]}, {"x": (1, 45, 8), "state": (64, 1, 8)}),
        ({"state": [64, "streams", 8], "x": ["streams", 45, 8]}, {"x": (1, 45, 8), "state": (64, 1, 8)}),
        ({"x": ["streams", "T"], "state": [1, "streams", 8]}, {"x": (1, 128), "state": (1, 1, 8)}),
        ({"state": ["left", "N", 8], "x": ["N", "T", 8]}, {"x": (1, 128, 8), "state": (1, 1, 8)}),
        # Here the dimension that leads the second input is no batch.
        ({"x": ["n", "L", 8], "table": ["L", 8]}, {"x": (1, 128, 8), "table": (128, 8)}),
        ({"x": [1, "L", 8], "table": ["L", 8]}, {"x": (1, 128, 8), "table": (128, 8)}),
        ({"scores": ["L", "L"], "x": ["d", "L", 8]}, {"x": (1, 128, 8), "scores": (128, 128)}),
        ({"x": ["B", "N", 3], "weights": ["N", 3]}, {"x": (1, 128, 3), "weights": (128, 3)}),
    ],
)
def test_the_batch_of_one_input_is_the_batch_of_all(tmp_path, declared, expected):
    assert shapes(plan(separate(**declared), tmp_path)) == expected


@pytest.mark.parametrize("request_", [{"dims": {"batch_size": 4}}, {"shapes": {"a": (4, 8)}}])
def test_batches_under_other_names_follow_the_given_one(tmp_path, request_):
    proto = separate(a=["batch_size", 8], b=["N", 8], c=[2, "batch", 8], d=[None, 8])
    first, *later = plans(proto, tmp_path, **request_)
    assert shapes(first) == {"a": (4, 8), "b": (4, 8), "c": (2, 4, 8), "d": (4, 8)}
    assert origins(first) == ["given", "guessed", "guessed", "guessed"]
    assert (1, 8) in [shapes(each)["b"] for each in later]


def test_stacked_states_with_no_names_have_their_batch_second(tmp_path):
    nodes = [node("Gather", "state first", "h"), node("Add", "x h", "y")]
    proto = model(nodes, [value("x", [None, 8]), value("state", [2, None, 8])], [value("y")], [const("first", 0)])
    assert shapes(plan(proto, tmp_path))["state"] == (2, 1, 8)
    assert shapes(plan(proto, tmp_path, shapes={"x": (4, 8)}))["state"] == (2, 4, 8)


def test_a_later_guess_follows_a_fixed_batch(tmp_path):
    assert [shapes(each)["b"] for each in plans(separate(a=[5, 8], b=["n", 8]), tmp_path)][:2] == [(1, 8), (5, 8)]


def test_a_decoder_counts_a_batch_that_was_given_under_another_name(tmp_path):
    proto = decoder()
    proto.graph.input[2].type.tensor_type.shape.dim[0].dim_param = "rows"
    assert plan(proto, tmp_path, dims={"rows": 3}).decoding == Decoding("decode", 1, 128, 3)


def conditioned(batch, steps, middle="Identity", domain=""):
    """Returns a model that adds one number a step to a feature map."""
    nodes = [node("Unsqueeze", "t axes", "shift"), node(middle, "x", "h", domain=domain), node("Add", "h shift", "y")]
    inputs = [value("x", [batch, 4, 8, 8]), value("t", [steps])]
    return model(nodes, inputs, [value("y")], [const("axes", [1, 2, 3])], domains={"mine": 1})


@pytest.mark.parametrize(("batch", "steps"), [("n", "steps"), (1, "timesteps"), ("?", "?")])
def test_an_axis_that_would_multiply_the_batch_is_a_batch(tmp_path, batch, steps):
    planned = plan(conditioned(batch, steps), tmp_path)
    assert (shapes(planned)["t"], planned.warnings) == ((1,), ())


def test_such_an_axis_follows_a_given_batch(tmp_path):
    assert shapes(plan(conditioned("n", "steps"), tmp_path, dims={"n": 3}))["t"] == (3,)


def test_where_shapes_cannot_be_inferred_a_warning_names_the_input(tmp_path):
    proto = conditioned("n", "steps", "Mystery", "mine")
    (warning,) = plan(proto, tmp_path).warnings
    assert (warning.code, warning.parameters["input"]) == ("guess-may-multiply-batch", "t")
    assert plan(proto, tmp_path, dims={"steps": 2}).warnings == ()


def test_a_row_that_is_added_to_each_step_leaves_the_sequence_alone(tmp_path):
    inputs = [value("frames", ["time", 8]), value("speaker", [1, 8])]
    proto = model([node("Add", "frames speaker", "y")], inputs, [value("y")])
    assert shapes(plan(proto, tmp_path))["frames"] == (128, 8)


@pytest.mark.parametrize(
    ("formula", "size"),
    [
        ("2*h", 26),
        ("h*w", 65),
        ("h + w - 1", 17),
        ("2*h + 3*w", 41),
        ("h//2", 6),
        ("h/2", 6),
        ("((h - 1)//2) + 1", 7),
        ("floor(h/2 + 1/2)", 7),
        ("ceiling(h/4)*w", 20),
        ("CeilToInt(IntTrueDiv(h, 4))", 4),
        ("Max(1, w - h)", 1),
        ("Mod(h, w)", 3),
        ("w**2", 25),
    ],
)
def test_a_formula_is_worked_out_from_its_terms(tmp_path, formula, size):
    planned = plan(separate(a=[1, formula], b=[1, "h", "w"]), tmp_path, dims={"h": 13, "w": 5})
    assert (shapes(planned)["a"], origins(planned)) == ((1, size), ["given", "given"])


@pytest.mark.parametrize(
    ("declared", "request_", "expected", "origin"),
    [
        (["2*h", "h"], {"shapes": {"a": (1, 112)}}, (112, 56), "given"),
        (["2*h", "4*h + 1"], {"dims": {"2*h": 10}}, (10, 21), "given"),
        (["2*h", "4*h"], {"dims": {"h": 5}}, (10, 20), "given"),
        (["(h + 1)//2", "h"], {"shapes": {"a": (1, 56)}}, (56, 112), "guessed"),  # It might be 111.
        (["3*h", "6*h"], {}, (129, 258), "guessed"),
        (["k//8", "k"], {}, (16, 128), "guessed"),
        (["h/0", "num-frames"], {}, (128, 128), "guessed"),
    ],
)
def test_terms_follow_from_a_formulas_size(tmp_path, declared, request_, expected, origin):
    planned = plan(separate(a=[1, declared[0]], b=[1, declared[1]]), tmp_path, **request_)
    assert (tuple(shape[1] for shape in shapes(planned).values()), origins(planned)[1]) == (expected, origin)


def test_a_shape_that_contradicts_a_formula_is_refused(tmp_path):
    with pytest.raises(RooflightError, match=r"is 10 according to dims= for 'h', but 9"):
        plan(separate(a=[1, "2*h"]), tmp_path, dims={"h": 5}, shapes={"a": (1, 9)})


@pytest.mark.parametrize("name", ["__import__('os')", "exit(1)", "9**9**9*h", "h**99999", "batch size", "2", "1if h"])
def test_other_text_is_only_a_name(name):
    assert formula_of(name) is None


def test_a_mask_named_for_one_token_takes_a_whole_prompt(tmp_path):
    proto = decoder("old + 1")
    assert shapes(plan(proto, tmp_path, dims={"new": 9, "old": 4}))["b"] == (1, 13)
    given = {"c": (1, 0, 8), "a": (1, 9), "b": (1, 9)}
    assert plan(proto, tmp_path, shapes=given).decoding == Decoding("prefill", 9, 0)


def test_one_token_after_a_filled_cache_is_never_called_a_prefill(tmp_path):
    planned = plan(decoder(), tmp_path, phase="prefill", shapes={"a": (1, 1), "c": (1, 4, 8)})
    assert planned.decoding == Decoding("decode", 1, 4)


def test_an_origin_is_that_of_the_least_certain_axis(tmp_path):
    proto = separate(a=["n", "length"], b=[1, "length"], c=[4, 8], d=[], e=[1, "length + rest"], f=[1, "rest"])
    planned = plan(proto, tmp_path, dims={"length": 9})
    assert origins(planned) == ["guessed", "given", "preset", "preset", "guessed", "guessed"]


@pytest.mark.parametrize(
    ("request_", "expected"),
    [
        ({"phase": "decode"}, ["given", "guessed", "guessed"]),
        ({"phase": "prefill"}, ["guessed", "guessed", "given"]),
        ({"tokens": 9}, ["guessed", "guessed", "given"]),
        ({"phase": "decode", "tokens": 9}, ["given", "given", "given"]),
    ],
)
def test_a_decoders_default_lengths_are_guesses(tmp_path, request_, expected):
    assert origins(plan(decoder(), tmp_path, dims={"n": 1}, **request_)) == expected


def test_lengths_follow_an_unnamed_batch(tmp_path):
    inputs = [value("x", ["?", "?"]), value("x_lengths", ["?"], T.INT64)]
    proto = model([node("Neg", "x", "y"), node("Neg", "x_lengths", "z")], inputs, [value("y")])
    assert np.array_equal(plan(proto, tmp_path, shapes={"x": (2, 9)}).feeds(0)["x_lengths"], [9, 9])
