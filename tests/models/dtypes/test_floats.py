import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto as T
from onnx.reference import ReferenceEvaluator

from tests.graphs import const, dense, graph, loop, model, node, value, weight
from tests.models.dtypes.bench import apply, error, normal, run

X = {"x": normal(4, 64)}


def test_fp16_keeps_names_and_boundary_and_casts_only_there(tmp_path):
    result = apply(dense(), "fp16", tmp_path)
    assert [n.op_type for n in result.nodes()] == ["Cast", "MatMul", "Tanh", "Cast"]
    assert [n.name for n in result.nodes()][1:3] == ["MatMul_h", "Tanh_y"]
    assert result.nodes("MatMul")[0].output == ["h"]
    assert (result.outcome.converted_nodes, result.outcome.weight_dtype) == (2, "float16")
    assert [array.dtype for array in result.constants().values()] == [np.float16]
    assert run(result, X)[0].dtype == np.float32
    assert 1e-5 < error(dense(), result, X) < 2e-3


def test_bf16_is_the_whole_graph(tmp_path):
    result = apply(dense(opset=11, ir=6), "bf16", tmp_path)
    onnx.checker.check_model(result.path, full_check=True)
    assert "from 11 to 13" in result.notes
    assert [array.dtype for array in result.constants().values()] == [ml_dtypes.bfloat16]
    found, expected = ReferenceEvaluator(result.model).run(None, X)[0], run(dense(), X)[0]
    assert 1e-4 < np.linalg.norm(found - expected) / np.linalg.norm(expected) < 2e-2


@pytest.mark.parametrize(("max_opset", "opset", "stored"), [(None, 22, "bfloat16"), (21, 17, "float32")])
def test_bf16_convolutions_get_their_opset_only_where_the_provider_has_it(tmp_path, max_opset, opset, stored):
    nodes = [node("Conv", "x w", "c"), node("Tanh", "c", "y")]
    proto = model(nodes, [value("x", [1, 3, 8, 8])], [value("y")], [weight("w", 4, 3, 3, 3)])
    result = apply(proto, "bf16", tmp_path, max_opset=max_opset)
    assert (result.model.opset_import[0].version, result.outcome.weight_dtype) == (opset, stored)
    assert ("1 Conv" in result.notes) == (max_opset == 21)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float64])
def test_fp32_comes_from_any_other_float(tmp_path, dtype):
    code = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    nodes = [node("Cast", "x", "n", to=code), node("MatMul", "n w", "h"), node("Cast", "h", "y", to=T.FLOAT)]
    w = weight("w", 64, 8, dtype=dtype)
    result = apply(model(nodes, [value("x", [4, 64])], [value("y")], [w]), "fp32", tmp_path)
    assert result.outcome.weight_dtype == "float32"
    expected = X["x"] @ onnx.numpy_helper.to_array(w).astype(np.float32)
    np.testing.assert_allclose(run(result, X)[0], expected, atol=1e-5)


def test_a_conversion_that_changes_nothing_says_why(tmp_path):
    same = apply(dense(), "fp32", tmp_path)
    assert (same.outcome.converted_nodes, same.outcome.label) == (0, "the model is already fp32")
    assert not same.path.exists()
    whole = model([node("Neg", "x", "y")], [value("x", [4], T.INT64)], [value("y", [4], T.INT64)])
    assert apply(whole, "fp16", tmp_path).outcome.label == "the model has no float arithmetic"


@pytest.mark.parametrize("dtype", ["fp16", "bf16"])
@pytest.mark.parametrize("mask_type", [T.INT64, T.FLOAT])
def test_a_huge_mask_constant_stays_finite(tmp_path, dtype, mask_type):
    nodes = [
        node("Constant", "", "lowest", value=const("", np.finfo(np.float32).min, np.float32)),
        node("Cast", "hidden", "h", to=T.FLOAT),
        node("Mul", "h lowest", "bias"),
        node("Add", "x bias", "y"),
    ]
    proto = model(nodes, [value("x", [4]), value("hidden", [4], mask_type)], [value("y", [4])])
    result = apply(proto, dtype, tmp_path)
    hidden = np.array([0, 0, 1, 1], onnx.helper.tensor_dtype_to_np_dtype(mask_type))
    y = ReferenceEvaluator(result.model).run(None, {"x": np.ones(4, np.float32), "hidden": hidden})[0]
    assert np.isfinite(y).all() and list(y[:2]) == [1, 1] and (y[2:] < -60000).all()
    assert "1 constant too large" in result.notes


def test_an_epsilon_does_not_vanish(tmp_path):
    nodes = [node("Add", "x eps", "d"), node("Div", "x d", "y")]
    result = apply(model(nodes, [value("x", [2])], [value("y")], [const("eps", 1e-12, np.float32)]), "fp16", tmp_path)
    assert list(run(result, {"x": np.zeros(2, np.float32)})[0]) == [0, 0]


def test_sizes_and_positions_are_not_rounded(tmp_path):
    """fp16 has no 2051, and bf16 no 257."""
    nodes = [
        node("Shape", "x", "shape"),
        node("Cast", "shape", "size", to=T.FLOAT),
        node("Mul", "size one", "scaled"),
        node("Cast", "scaled", "target", to=T.INT64),
        node("Tanh", "x", "t"),
        node("Reshape", "t target", "y"),
    ]
    result = apply(model(nodes, [value("x", ["n"])], [value("y")], [const("one", 1, np.float32)]), "fp16", tmp_path)
    assert ReferenceEvaluator(result.model).run(None, {"x": normal(2051)})[0].shape == (2051,)
    assert "1 Mul" in result.notes


def test_a_quantized_models_sums_do_not_overflow(tmp_path):
    nodes = [node("MatMul", "x w", "h"), node("Tanh", "h", "y")]
    proto = model(nodes, [value("x", [4, 64])], [value("y")], [const("w", np.full((64, 8), 0.01), np.float32)])
    result = apply(apply(proto, "int8-dynamic", tmp_path).model, "fp16", tmp_path)
    y = ReferenceEvaluator(result.model).run(None, {"x": np.ones((4, 64), np.float32)})[0]  # the sums pass a million
    np.testing.assert_allclose(y, np.tanh(0.64), rtol=2e-3)


def test_an_operand_that_must_be_fp32_stays_so_though_another_op_shares_it(tmp_path):
    nodes = [node("Resize", "x - scales", "r"), node("Mul", "r scales", "y")]
    proto = model(nodes, [value("x", [1, 1, 2, 2])], [value("y")], [const("scales", [1, 1, 2, 2], np.float32)])
    result = apply(proto, "fp16", tmp_path)
    assert sorted(array.dtype.name for array in result.constants().values()) == ["float16", "float32"]
    assert error(proto, result, {"x": normal(1, 1, 2, 2)}) < 1e-3


def branches():
    def branch(op):
        return graph([node("MatMul", "t w", f"{op}_in"), node(op, f"{op}_in", op)], [], [value(op, [4, 64])])

    nodes = [node("Tanh", "x", "t"), node("If", "go", "y", then_branch=branch("Relu"), else_branch=branch("Abs"))]
    outputs = [value("y", [4, 64]), value("t", [4, 64])]
    return model(nodes, [value("x", [4, 64]), value("go", [], T.BOOL)], outputs, [weight("w", 64, 64)])


LIMITS = {"fp16": 0.003, "fp8": 0.06, "fp8-e5m2": 0.12, "int8": 0.05, "int8-dynamic": 0.05, "int4": 0.2}


@pytest.mark.parametrize("dtype", LIMITS)
@pytest.mark.parametrize(
    ("proto", "feeds"),
    [(loop(2), {"x": normal(4, 32)}), *((branches(), {**X, "go": np.array(go)}) for go in (True, False))],
    ids=["loop", "then", "else"],
)
def test_subgraphs_are_converted(tmp_path, dtype, proto, feeds):
    result = apply(proto, dtype, tmp_path, [feeds])
    assert result.outcome.weight_dtype != "float32"
    assert 0 < error(proto, result, feeds) < LIMITS[dtype]


@pytest.mark.parametrize("dtype", LIMITS)
def test_an_old_model_with_its_weights_among_its_inputs(tmp_path, dtype):
    proto = dense(opset=7, ir=3)
    proto.graph.input.append(value("w", [64, 64]))
    assert 0 < error(proto, apply(proto, dtype, tmp_path, [X]), X) < LIMITS[dtype]


@pytest.mark.parametrize("dtype", LIMITS)
def test_functions_and_the_runtimes_own_ops(tmp_path, dtype):
    """No types are stated past the com.microsoft op, and ONNX has no SimplifiedLayerNormalization."""
    opsets = [onnx.helper.make_opsetid("", 12)]
    layer = onnx.helper.make_function("ours", "Layer", ["a", "b"], ["c"], [node("MatMul", "a b", "c")], opsets)
    nodes = [
        node("FastGelu", "x", "g", domain="com.microsoft"),
        node("SimplifiedLayerNormalization", "g gain", "n", epsilon=1e-5),
        node("Layer", "n w", "y", domain="ours"),
    ]
    weights, domains = [weight("gain", 64), weight("w", 64, 64)], {"com.microsoft": 1, "ours": 1}
    proto = model(nodes, [value("x", [4, 64])], [value("y")], weights, 12, domains=domains, functions=[layer])
    result = apply(proto, dtype, tmp_path, [X])
    assert result.outcome.converted_nodes == (3 if dtype == "fp16" else 1)
    assert 0 < error(proto, result, X) < LIMITS[dtype]


@pytest.mark.parametrize(
    ("nodes", "output"),
    [
        ([node("BitCast", "t", "y", to=T.INT32)], T.INT32),
        ([node("SplitToSequence", "t", "s"), node("ConcatFromSequence", "s", "y", axis=0)], T.FLOAT),
        ([node("RandomNormalLike", "t", "r"), node("Add", "r t", "y")], T.FLOAT),
    ],
    ids=["width", "sequence", "loose-output"],
)
def test_ops_whose_types_are_tied_down_are_handed_what_they_had(tmp_path, nodes, output):
    proto = model(
        [node("Tanh", "x", "t"), *nodes], [value("x", [4, 64])], [value("y", [4, 64], output)], opset=26, ir=13
    )
    result = apply(proto, "fp16", tmp_path)
    onnx.checker.check_model(result.path, full_check=True)
    assert f"1 {nodes[0].op_type}" in result.notes


def test_a_kv_cache_changes_type_at_the_boundary(tmp_path):
    nodes = [node("Concat", "past x", "present", axis=0), node("Tanh", "present", "y")]
    proto = model(nodes, [value("past", [3, 4]), value("x", [1, 4])], [value("y"), value("present")])
    result = apply(proto, "fp16", tmp_path, kv_cache=("past", "present"))
    assert result.outcome.input_types == (("past", "float16"),)
    assert len(result.nodes("Cast")) == 2
    outputs = run(result, {"past": normal(3, 4, dtype=np.float16), "x": normal(1, 4)})
    assert [output.dtype for output in outputs] == [np.float32, np.float16]


def test_16_bit_weights_alone_are_rounded_and_computed_in_fp32(tmp_path):
    result = apply(dense(), "bf16", tmp_path, recipe="weights_16_bit")
    w = onnx.numpy_helper.to_array(dense().graph.initializer[0]).astype(ml_dtypes.bfloat16).astype(np.float32)
    np.testing.assert_allclose(run(result, X)[0], np.tanh(X["x"] @ w), atol=1e-5)
    assert (result.outcome.weight_dtype, result.outcome.label) == ("bfloat16", "bf16 weights, computed in fp32")
