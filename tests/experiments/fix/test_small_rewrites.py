"""The rewrites that need no fusion, on synthetic models."""

import numpy as np
import pytest
from onnx import TensorProto, numpy_helper

from rooflight.experiments.fix.fix import NotApplicable
from rooflight.experiments.fix.fixes import (
    drop_nan_guards,
    fix_dims,
    set_accuracy_level,
    unlist_weights,
    zero_denormals,
)
from tests.analysis.patterns.spellings import Sketch
from tests.experiments.fix.rewriting import ops, rewritten, run
from tests.graphs import const, dense, graph, model, node, value, weight

LOWEST = float(np.finfo(np.float32).min)
X = np.random.default_rng(0).standard_normal((4, 4), np.float32)


def refusal(rewrite, proto, folder, **options):
    with pytest.raises(NotApplicable) as caught:
        rewritten(rewrite, proto, folder, **options)
    return caught.value.code


@pytest.mark.parametrize(
    ("rewrite", "code"),
    [
        (unlist_weights, "no-listed-weights"),
        (zero_denormals, "no-denormals"),
        (drop_nan_guards, "no-nan-guards"),
        (set_accuracy_level, "no-matmul-nbits"),
        (fix_dims, "no-dynamic-dimensions"),
    ],
)
def test_a_healthy_model_is_left_alone(rewrite, code, tmp_path):
    assert refusal(rewrite, dense(), tmp_path) == code


def test_weights_are_unlisted(tmp_path):
    listed = dense()
    listed.graph.input.append(value("w", [64, 64]))
    changed, _ = rewritten(unlist_weights, listed, tmp_path)
    assert [each.name for each in changed.graph.input] == ["x"]
    assert [each.name for each in changed.graph.initializer] == ["w"]


def test_denormals_are_zeroed_in_stored_weights_and_constants_but_not_in_an_epsilon(tmp_path):
    w = np.full((64, 64), 2e-38, np.float32)  # just normal
    w[::2] = -1e-39
    nodes = [
        node("Constant", "", "c", value=const("c", [1e-40] * 63 + [3], np.float32)),
        node("MatMul", "x w", "h"),
        node("Sum", "h c epsilon", "y"),
    ]
    weights = [const("w", w, np.float32), const("epsilon", 1e-45, np.float32)]
    changed, candidate = rewritten(zero_denormals, model(nodes, [value("x", [1, 64])], [value("y")], weights), tmp_path)
    after = {each.name: numpy_helper.to_array(each) for each in changed.graph.initializer}
    assert not after["w"][::2].any() and (after["w"][1::2] == w[1::2]).all() and after["epsilon"] > 0
    assert numpy_helper.to_array(changed.graph.node[0].attribute[0].t).tolist() == [0] * 63 + [3]
    assert candidate.change.replace(",", "") == f"{32 * 64 + 63} denormal weights zeroed in 2 tensors"


def test_accuracy_level_is_set_once(tmp_path):
    product = node("MatMulNBits", "x w scales", "y", domain="com.microsoft", K=32, N=2, bits=4, block_size=32)
    weights = [const("w", np.full((2, 1, 16), 0x99), np.uint8), const("scales", [1, 2], np.float32)]
    proto = model([product], [value("x", [1, 32])], [value("y")], weights, domains={"com.microsoft": 1})
    changed, _ = rewritten(set_accuracy_level, proto, tmp_path)
    assert {each.name: each.i for each in changed.graph.node[0].attribute}["accuracy_level"] == 4
    np.testing.assert_allclose(run(changed, x=np.ones((1, 32), np.float32))[0], [[32, 64]], rtol=1e-2)
    assert refusal(set_accuracy_level, changed, tmp_path) == "accuracy-level-set"


def padding(g, fill):
    return g("Where", g("Cast", "keep", to=TensorProto.BOOL), 0.0, fill)


def triangle(g, diagonal):
    return g("Trilu", g("Expand", -np.inf, g("Shape", "x")), diagonal, upper=1)


def compared(g, op):
    positions = g("Range", 0, g("Gather", g("Shape", "x"), 0), 1)
    return g("Where", g(op, positions, g("Unsqueeze", positions, [1])), 0.0, -np.inf)


MASKS = {  # with whether a guard can go
    "none": (lambda g: None, True),
    "finite": (lambda g: padding(g, LOWEST), True),
    "one minus the mask": (lambda g: g("Mul", g("Sub", 1.0, g("Cast", "keep", to=TensorProto.FLOAT)), LOWEST), True),
    "causal triangle": (lambda g: triangle(g, 1), True),
    "causal comparison": (lambda g: compared(g, "LessOrEqual"), True),
    "causal constant": (lambda g: g.constant(np.triu(np.full((4, 4), -np.inf), 1)), True),
    "infinite": (lambda g: padding(g, -np.inf), False),
    "finite ones that overflow together": (lambda g: g("Add", padding(g, LOWEST), padding(g, LOWEST)), False),
    "triangle with its diagonal": (lambda g: triangle(g, 0), False),
    "strict comparison": (lambda g: compared(g, "Less"), False),
    "causal and padded": (lambda g: g("Add", triangle(g, 1), padding(g, -np.inf)), False),
    "given": (lambda g: "bias", False),
}


@pytest.mark.parametrize("kind", MASKS)
def test_a_guard_goes_exactly_where_a_fully_padded_input_does_not_need_it(kind, tmp_path):
    make_mask, can_go = MASKS[kind]
    g = Sketch()
    scores, mask = g("MatMul", "x", "x"), make_mask(g)
    probabilities = g("Softmax", g("Add", scores, mask) if mask else scores)
    is_nan = g("IsNaN", probabilities)
    output = g("MatMul", g("Where", is_nan, 0.0, probabilities), "x")
    inputs = [value("x", ["n", "n"]), value("keep", ["n"], TensorProto.INT64), value("bias", ["n"])]
    feeds = {"x": X, "keep": np.zeros(4, np.int64), "bias": np.full(4, -np.inf, np.float32)}
    proto = g.model(inputs, output)
    assert np.isnan(run(g.model(inputs, probabilities), **feeds)[0]).any() != can_go
    if can_go:
        changed, _ = rewritten(drop_nan_guards, proto, tmp_path)
        assert "IsNaN" not in ops(changed)
        np.testing.assert_array_equal(run(changed, **feeds)[0], run(proto, **feeds)[0])
    else:
        assert refusal(drop_nan_guards, proto, tmp_path) == "nan-guards-needed"


def branches(output, condition, then_node, else_node):
    then_branch, else_branch = (graph([each], [], [value(each.output[0])]) for each in (then_node, else_node))
    return node("If", condition, output, then_branch=then_branch, else_branch=else_branch)


def test_dimensions_are_fixed_only_on_request_and_past_branches_that_cannot_run(tmp_path):
    nodes = [
        branches("h", "flag", node("Squeeze", "x second", "a"), node("Neg", "x", "b")),
        branches("i", "flag", node("MatMul", "h narrow", "c"), node("MatMul", "h wide", "d")),
        branches("y", "flag", node("Relu", "i", "e"), node("Abs", "i", "f")),
    ]
    inputs = [value("x", ["batch", "n"]), value("flag", [], TensorProto.BOOL)]
    weights = [const("second", [1]), weight("narrow", 1, 3), const("wide", X, np.float32)]
    proto = model(nodes, inputs, [value("y")], weights)
    dims = {"batch": 4, "n": 4}
    assert refusal(fix_dims, proto, tmp_path, asked_for=False, dims=dims) == "dimensions-stay-dynamic"
    changed, candidate = rewritten(fix_dims, proto, tmp_path, dims=dims)
    assert ops(changed)["If"] == 1 and "2 Ifs" in candidate.change
    np.testing.assert_allclose(run(changed, x=X, flag=np.array(False))[0], np.abs(X @ X), rtol=1e-5)
