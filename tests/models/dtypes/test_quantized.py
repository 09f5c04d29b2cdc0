import numpy as np
import pytest
from onnx import TensorProto as T

from rooflight.errors import RooflightError
from tests.graphs import const, dense, model, node, value, weight
from tests.models.dtypes.bench import apply, error, normal, run

X = {"x": normal(4, 64)}
IMAGE = {"x": normal(1, 3, 16, 16)}
LIMITS = {"fp8": 0.05, "fp8-e5m2": 0.1, "int8": 0.03, "int8-dynamic": 0.03, "int4": 0.15}
INTEGER_PRODUCTS = {"MatMulIntegerToFloat", "DynamicQuantizeMatMul", "QGemm", "MatMulInteger"}


def convnet():
    """Every form that a convolution's result passes through."""
    statistics = [const(name, np.linspace(0.5, 2, 8), np.float32) for name in ("gain", "variance")]
    nodes = [
        node("Conv", "x w1", "c1", pads=[1] * 4),
        node("BatchNormalization", "c1 gain shift mean variance", "n1"),
        node("Relu", "n1", "r1"),
        node("MaxPool", "r1", "p1", kernel_shape=[2, 2], strides=[2, 2]),
        node("Conv", "p1 w2 b2", "c2", pads=[1] * 4, group=8),
        node("Clip", "c2 zero six", "r2"),
        node("Conv", "r2 w3", "c3"),
        node("Add", "c3 p1", "sum"),
        node("Relu", "sum", "r3"),
        node("GlobalAveragePool", "r3", "pooled"),
        node("Flatten", "pooled", "flat"),
        node("Gemm", "flat w4 b4", "y", transB=1),
    ]
    weights = [weight("w1", 8, 3, 3, 3), weight("w2", 8, 1, 3, 3), weight("w3", 8, 8, 1, 1), weight("w4", 10, 8)]
    weights += [*(weight(name, 8) for name in ("shift", "mean", "b2")), weight("b4", 10), *statistics]
    weights += [const("zero", 0, np.float32), const("six", 6, np.float32)]
    return model(nodes, [value("x", [1, 3, 16, 16])], [value("y", [1, 10]), value("r3")], weights)


def layers(shape):
    """Awkward sizes; a weight used twice, once through a Transpose; a bias after a MatMul; both kinds of Gemm."""
    nodes = [
        node("MatMul", "x w", "h"),
        node("Add", "h b", "a"),
        node("Transpose", "w", "tied"),
        node("MatMul", "a tied", "back"),
        node("Flatten", "back", "flat", axis=len(shape) - 1),
        node("Gemm", "flat w b", "g"),
        node("Gemm", "g w", "y", transB=1),
    ]
    return model(nodes, [value("x", shape)], [value("y")], [weight("w", 70, 33), weight("b", 33)])


@pytest.mark.parametrize("dtype", LIMITS)
def test_every_kind_of_layer_is_converted_and_keeps_its_name(tmp_path, dtype):
    proto, feeds = layers([2, 5, 70]), {"x": normal(2, 5, 70)}
    result = apply(proto, dtype, tmp_path, [feeds])
    assert result.outcome.converted_nodes == 4
    assert {"MatMul_h", "MatMul_back", "Gemm_g", "Gemm_y"} <= {n.name for n in result.nodes()}
    assert {"h", "back", "g", "y"} <= {name for n in result.nodes() for name in n.output}
    assert not [a for a in result.constants().values() if a.dtype == np.float32 and a.size == 70 * 33]
    assert 0 < error(proto, result, feeds) < LIMITS[dtype]


@pytest.mark.parametrize("dtype", ["int8", "int8-dynamic"])
@pytest.mark.parametrize("shape", [[2, 5, 70], [5, 70], ["n", 70]], ids=str)
def test_int8_products_really_run_in_int8(tmp_path, dtype, shape):
    feeds = {"x": normal(*(5 if size == "n" else size for size in shape))}
    executed = apply(layers(shape), dtype, tmp_path, [feeds]).executed_ops()
    assert sum(op in INTEGER_PRODUCTS for op in executed) == 4, executed


@pytest.mark.parametrize("shape", [[2, 5, 70], ["n", 5, 70], ["n", "m", 70], [5, 70]], ids=str)
@pytest.mark.parametrize("operands", ["h b", "b h"])
def test_a_product_whose_biased_result_stays_in_floats_runs_in_int8(tmp_path, shape, operands):
    nodes = [node("MatMul", "x w", "h"), node("Add", operands, "a"), node("Tanh", "a", "y")]
    proto = model(nodes, [value("x", shape)], [value("y")], [weight("w", 70, 33), weight("b", 33)])
    feeds = {"x": normal(*(size if isinstance(size, int) else 3 for size in shape))}
    result = apply(proto, "int8", tmp_path, [feeds])
    assert len(INTEGER_PRODUCTS.intersection(result.executed_ops())) == 1, result.executed_ops()
    assert error(proto, result, feeds) < LIMITS["int8"]


def test_int8_convolutions_stay_in_int8_from_end_to_end(tmp_path):
    result = apply(convnet(), "int8", tmp_path, [IMAGE])
    executed = result.executed_ops()
    assert executed.count("QLinearConv") == 3
    assert {"QLinearAdd", "QLinearGlobalAveragePool", "QGemm"} <= set(executed)
    assert not {"Conv", "BatchNormalization", "Relu", "Clip"} & set(executed)
    assert 0 < error(convnet(), result, IMAGE) < 0.03
    assert 0 < error(convnet(), result, IMAGE, output=1) < 0.03


@pytest.mark.parametrize("dtype", ["int8", "int8-dynamic"])
def test_weights_leave_room_for_cpus_without_vnni(tmp_path, dtype):
    """vpmaddubsw saturates past 32767, and 2 x 255 x 64 is the most that fits."""
    weights = [a for a in apply(convnet(), dtype, tmp_path, [IMAGE]).constants().values() if a.dtype == np.int8]
    assert 60 < max(np.abs(array.astype(int)).max() for array in weights) <= 64


def test_the_per_tensor_scheme_has_one_scale_a_weight(tmp_path):
    result = apply(convnet(), "int8", tmp_path, [IMAGE], int8_per_tensor=True, max_opset=21)
    constants = result.constants()
    for each in result.nodes("DequantizeLinear"):
        source, scale, zero = (constants.get(name) for name in each.input)
        assert scale.shape == ()
        assert zero.dtype == np.uint8 if source is None else zero == 0
    assert max(np.abs(a.astype(int)).max() for a in constants.values() if a.dtype == np.int8) == 127
    assert "QLinearAdd" not in result.executed_ops()
    assert "per tensor" in result.outcome.label


def test_an_opset_past_the_providers_kernels_is_announced(tmp_path):
    assert "no kernels past opset 18" in apply(dense(), "fp8", tmp_path, max_opset=18).notes


def test_activation_scales_span_every_calibration_run(tmp_path):
    feeds = [{"x": np.full((4, 64), level, np.float32)} for level in (-1.0, 4.1, 2.0)]
    result = apply(dense(), "int8", tmp_path, feeds)
    scale, zero = (result.constants()[name] for name in result.nodes("QuantizeLinear")[0].input[1:])
    assert (scale, zero) == (pytest.approx(0.02), 50)


def test_calibration_on_nan_is_refused(tmp_path):
    with pytest.raises(RooflightError, match="'x' holds NaN or Inf") as refusal:
        apply(dense(), "int8", tmp_path, [{"x": np.full((4, 64), np.inf, np.float32)}])
    assert refusal.value.code == "calibration-not-finite"


def test_a_dead_channel_keeps_its_bias(tmp_path):
    w = normal(3, 3, 1, 1) * np.array([1, 1e-12, 0], np.float32).reshape(3, 1, 1, 1)
    weights = [const("w", w, np.float32), const("b", [0, 3, -3], np.float32)]
    proto = model([node("Conv", "x w b", "y")], [value("x", [1, 3, 16, 16])], [value("y")], weights)
    y = run(apply(proto, "int8", tmp_path, [IMAGE]), IMAGE)[0]
    np.testing.assert_allclose(y[0, 1:, 0, 0], [3, -3], atol=0.05)


@pytest.mark.parametrize("dtype", LIMITS)
def test_an_fp16_model_can_be_quantized(tmp_path, dtype):
    ends = [value("x", [4, 64], T.FLOAT16)], [value("y", [4, 64], T.FLOAT16)]
    proto = model([node("MatMul", "x w", "y")], *ends, [weight("w", 64, 64, dtype=np.float16)])
    feeds = {"x": normal(4, 64, dtype=np.float16)}
    result = apply(proto, dtype, tmp_path, [feeds])
    assert run(result, feeds)[0].dtype == np.float16
    assert 0.001 < error(proto, result, feeds) < LIMITS[dtype]


@pytest.mark.parametrize("dtype", ["int4", "int8-dynamic"])
def test_a_recipe_that_cannot_take_convolutions_says_so(tmp_path, dtype):
    only = model([node("Conv", "x w", "y")], [value("x", [1, 3, 16, 16])], [value("y")], [weight("w", 8, 3, 3, 3)])
    outcome = apply(only, dtype, tmp_path).outcome
    assert outcome.converted_nodes == 0 and "read by 1 Conv" in outcome.label
    assert "stay in floating point, read by 3 Conv" in apply(convnet(), dtype, tmp_path).notes


@pytest.mark.parametrize("first", ["fp8", "int8", "int8-dynamic", "int4"])
@pytest.mark.parametrize("second", ["fp32", "fp8", "int8", "int4"])
def test_a_quantized_model_is_left_alone_with_the_reason(tmp_path, first, second):
    outcome = apply(apply(dense(), first, tmp_path, [X]).model, second, tmp_path, [X]).outcome
    assert outcome.converted_nodes == 0 and "quantized" in outcome.label
    assert outcome.weight_dtype == {"fp8": "float8_e4m3fn", "int4": "int4"}.get(first, "int8")
