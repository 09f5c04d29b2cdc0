"""The recipes for single layers, run in ONNX Runtime and set against plain NumPy products."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from rooflight.execution.worker.target import Target
from rooflight.execution.worker.task import Job
from rooflight.execution.worker.values import save_values
from rooflight.models.dtypes import blockwise, gptq
from rooflight.models.dtypes.int8 import PER_CHANNEL
from rooflight.models.dtypes.layers import matmul_weight
from rooflight.models.dtypes.mixed.calibrate import calibrate
from rooflight.models.dtypes.mixed.quantizer import Quantizer
from rooflight.models.dtypes.mixed.recipes import LAYER_RECIPES, STATIC
from rooflight.models.dtypes.mixed.sensitivity import estimate_errors
from rooflight.models.ir import to_proto
from rooflight.models.weights import save_model
from tests.graphs import saved
from tests.models.dtypes import bench
from tests.models.dtypes.bench import normal

WIDTH = 72  # No block size divides it.


def synthetic_model(nodes, weights, shape=(1, "tokens", WIDTH), opset=17):
    inputs = [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape)]
    outputs = [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, None)]
    constants = [numpy_helper.from_array(np.asarray(array, np.float32), name) for name, array in weights.items()]
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(
        helper.make_graph(nodes, "g", inputs, outputs, constants), opset_imports=opsets, ir_version=9
    )


def node(op, inputs, output, **attributes):
    return helper.make_node(op, inputs.split(), [output], output, **attributes)


def linear(opset=17):
    nodes = [node("MatMul", "x w", "product"), node("Add", "product b", "y")]
    return synthetic_model(nodes, {"w": normal(WIDTH, 40, seed=1), "b": normal(40, seed=2)}, opset=opset)


def with_outliers(seed, tokens=128):
    """One token in 16 is 300 times as large in two channels."""
    x = normal(1, tokens, WIDTH, seed=seed)
    x[:, ::16, [5, 50]] *= 300
    return {"x": x}


def calibrated(proto, folder, samples, keep=()):
    files = [folder / f"sample{index}.npz" for index in range(len(samples))]
    for file, sample in zip(files, samples, strict=True):
        save_values(file, sample)
    calibration = calibrate(Job(folder), saved(proto, folder, "given.onnx"), keep, files, files[0], Target(threads=1))
    return Quantizer(calibration, PER_CHANNEL, folder), files


def quantized(quantizer, plan):
    model, folder = quantizer.calibration.load_model(), quantizer.calibration.model.parent
    quantizer.apply(model, plan)
    save_model(to_proto(model), folder, folder / "result.onnx")
    return bench.Result(None, folder / "result.onnx")


def relative(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("recipe", LAYER_RECIPES)
@pytest.mark.parametrize("opset", [11, 18])
def test_a_recipe_is_close_at_another_size_and_its_simulation_has_the_same_error(tmp_path, recipe, opset):
    quantizer, _ = calibrated(linear(opset), tmp_path, [{"x": normal(1, 200, WIDTH, seed=3)}])
    x, layer = normal(1, 23, WIDTH, seed=4), quantizer.layers["product"]
    expected = x[0] @ normal(WIDTH, 40, seed=1)
    found = bench.run(quantized(quantizer, {"product": recipe}), {"x": x})[0][0] - normal(40, seed=2)
    simulated = quantizer.simulator(layer, LAYER_RECIPES[recipe], matmul_weight(layer))(x[0])
    assert 1e-3 < relative(found, expected) < (0.13 if recipe.startswith("int4") else 0.03)
    assert relative(simulated, expected) == pytest.approx(relative(found, expected), rel=0.15)


def test_each_remedy_for_outliers_cuts_the_error_of_ordinary_tokens(tmp_path):
    quantizer, _ = calibrated(linear(), tmp_path, [with_outliers(seed) for seed in range(4)])
    feeds = with_outliers(9)
    expected = bench.run(linear(), feeds)[0][0, 1::16]

    def error(model):
        return relative(bench.run(model, feeds)[0][0, 1::16], expected)

    plain = error(bench.apply(linear(), "int8-dynamic", tmp_path))
    smoothed, split, floats = (
        error(quantized(quantizer, {"product": f"int8-dynamic{kind}"})) for kind in ("", "-split", "-outliers")
    )
    assert plain / 2 > smoothed > split
    assert floats < 0.02 < split


def test_per_token_scales_take_a_token_of_zeros(tmp_path):
    quantizer, _ = calibrated(linear(), tmp_path, [with_outliers(0)])
    result = quantized(quantizer, {"product": "int8-dynamic-per-token"})
    found = bench.run(result, {"x": np.zeros((1, 2, WIDTH), np.float32)})[0]
    np.testing.assert_allclose(found[0, 1], normal(40, seed=2), rtol=1e-6)


@pytest.mark.parametrize("is_shared", [False, True])
def test_smoothing_is_folded_into_a_norm_only_if_nothing_else_reads_it(tmp_path, is_shared):
    gain = np.where(np.arange(WIDTH) == 7, 200, 1)
    nodes = [
        node("LayerNormalization", "x gain shift", "normed"),
        node("MatMul", "normed w", "product"),
        node("Add", "product normed" if is_shared else "product x", "y"),
    ]
    weights = {"gain": gain, "shift": normal(WIDTH), "w": normal(WIDTH, WIDTH, seed=1) / gain[:, None]}
    proto = synthetic_model(nodes, weights)
    quantizer, _ = calibrated(proto, tmp_path, [{"x": normal(1, 200, WIDTH)}])
    result = quantized(quantizer, {"product": "int8-dynamic"})
    (quantize,) = result.nodes("DynamicQuantizeLinear")
    (producer,) = (each for each in result.nodes() if quantize.input[0] in each.output)
    assert producer.op_type == ("Mul" if is_shared else "LayerNormalization")
    assert bench.error(proto, result, {"x": normal(1, 9, WIDTH, seed=5)}) < 0.04


def test_gptq_beats_rounding_to_nearest_on_unseen_correlated_inputs():
    mixing, weight = normal(12, 64, seed=1), normal(64, 32, seed=2)
    seen, unseen = (normal(500, 12, seed=seed) @ mixing + normal(500, 64, seed=seed + 2) / 4 for seed in (3, 4))
    nearest, compensated = (
        relative(unseen @ blockwise.quantize_blocks(weight, 4, 32, feedback).dequantized(32), unseen @ weight)
        for feedback in (None, gptq.error_feedback(seen))
    )
    assert compensated < nearest / 2


def test_the_products_inside_fused_ops_are_layers(tmp_path):
    nodes = [
        node("Attention", "x qkv bias", "attended", domain="com.microsoft", num_heads=2),
        node("FusedMatMul", "attended w", "y", domain="com.microsoft", alpha=0.5, transB=1),
    ]
    weights = {"qkv": normal(WIDTH, 3 * WIDTH) / 9, "bias": normal(3 * WIDTH), "w": normal(20, WIDTH, seed=1)}
    proto, feeds = synthetic_model(nodes, weights), {"x": normal(1, 30, WIDTH, seed=2)}
    quantizer, _ = calibrated(proto, tmp_path, [feeds])
    assert list(quantizer.layers) == ["attended_query", "attended_key", "attended_value", "y"]
    assert bench.error(proto, quantized(quantizer, {}), feeds) < 1e-5
    assert (
        1e-4 < bench.error(proto, quantized(quantizer, dict.fromkeys(quantizer.layers, "int8-dynamic")), feeds) < 0.03
    )
    assert list(calibrated(proto, tmp_path, [feeds], keep={"attended"})[0].layers) == ["y"]


@pytest.mark.parametrize(
    ("op", "recipe", "shape", "weight_shape"),
    [("MatMul", "int4-block-32", (1, 64, WIDTH), (WIDTH, WIDTH)), ("Conv", STATIC, (1, 16, 12, 12), (16, 16, 1, 1))],
)
def test_an_estimate_is_near_the_error_of_quantizing_that_layer_alone(tmp_path, op, recipe, shape, weight_shape):
    nodes = [
        node(op, "x w0", "loud"),
        node(op, "x w1", "quiet"),
        node("Sigmoid", "quiet", "damped"),
        node("Add", "loud damped", "y"),
    ]
    proto = synthetic_model(nodes, {f"w{seed}": normal(*weight_shape, seed=seed) for seed in range(2)}, shape)
    samples = [{"x": normal(*shape, seed=seed)} for seed in (5, 6)]
    quantizer, files = calibrated(proto, tmp_path, samples)
    recipes = {"loud": [recipe], "quiet": [recipe]}
    errors = estimate_errors(Job(tmp_path), quantizer, quantizer, recipes, files, (), 60, Target(threads=1))
    for name in recipes:
        measured = bench.error(proto, quantized(quantizer, {name: recipe}), samples[0])
        assert errors[name][recipe] == pytest.approx(measured, rel=0.25)
    assert errors["loud"][recipe] > 5 * errors["quiet"][recipe]


def test_equalizing_a_gated_layers_input_is_exact_and_cuts_its_blockwise_error(tmp_path):
    sizes = np.where(np.arange(WIDTH) % 24 == 0, 100, 1)
    nodes = [
        node("Sigmoid", "x", "gate"),
        node("MatMul", "x w", "up"),
        node("Mul", "gate up", "gated"),
        node("MatMul", "gated v", "y"),
    ]
    proto = synthetic_model(nodes, {"w": normal(WIDTH, WIDTH) * sizes, "v": normal(WIDTH, 20, seed=1) / sizes[:, None]})
    feeds = {"x": normal(1, 100, WIDTH, seed=3)}
    quantizer, _ = calibrated(proto, tmp_path, [{"x": normal(1, 100, WIDTH, seed=2)}])
    assert bench.error(proto, quantized(quantizer, {}), feeds) < 1e-5
    assert bench.error(proto, quantized(quantizer, {"y": "int8-block-32"}), feeds) < 0.03


def test_a_chain_goes_back_to_int8_after_a_convolution_in_floats(tmp_path):
    nodes, shape = [node("Conv", "x w", "stream0")], (1, 16, 8, 8)
    for index in range(3):
        nodes += [
            node("Conv", f"stream{index} w{index}", f"branch{index}"),
            node("Add", f"stream{index} branch{index}", f"stream{index + 1}"),
        ]
    weights = {f"w{name}": normal(16, 16, 1, 1, seed=seed) / 4 for seed, name in enumerate(("", 0, 1, 2))}
    proto, feeds = synthetic_model([*nodes, node("Neg", "stream3", "y")], weights, shape), {"x": normal(*shape)}
    quantizer, _ = calibrated(proto, tmp_path, [feeds])
    result = quantized(quantizer, dict.fromkeys(["stream0", "branch1", "branch2"], STATIC))
    assert result.executed_ops().count("QLinearAdd") == 2
    assert bench.error(proto, result, feeds) < 0.06
