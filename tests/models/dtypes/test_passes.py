"""The passes on their own, and what every recipe must preserve."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto as T

from rooflight.errors import RooflightError
from rooflight.execution.worker.values import save_values
from rooflight.models.dtypes.batch_norm import fold_batch_norms
from rooflight.models.dtypes.calibration import measure_ranges
from rooflight.models.dtypes.float_storage import store_as_16_bit, store_as_float8
from rooflight.models.dtypes.int4 import quantize_int4
from rooflight.models.dtypes.int8 import quantize_dynamic
from rooflight.models.dtypes.opset import raise_opset
from rooflight.models.dtypes.qdq import activations_to_calibrate, quantize_static
from rooflight.models.dtypes.recipes import RECIPES
from rooflight.models.file import open_model
from rooflight.models.ir import to_ir, to_proto
from tests.graphs import const, model, node, saved, value, weight
from tests.models.dtypes.bench import apply, error, normal, run
from tests.models.dtypes.test_quantized import IMAGE, convnet

X = {"x": normal(4, 64)}
PASSES = {
    "static": lambda model, layers: quantize_static(model, dict.fromkeys("xt", (-4.0, 4.0)), layers=layers),
    "dynamic": lambda model, layers: quantize_dynamic(model, layers=layers),
    "int4": lambda model, layers: quantize_int4(model, layers),
    "fp8": lambda model, layers: store_as_float8(model, "float8_e4m3fn", layers),
    "bf16": lambda model, layers: len(store_as_16_bit(model, "bfloat16", layers)),
}


def two_layers(second_weight="w2", opset=19, ir=9):
    nodes = [node("MatMul", "x w1", "h"), node("Tanh", "h", "t"), node("MatMul", f"t {second_weight}", "y")]
    weights = [weight(name, 64, 64) for name in sorted({"w1", second_weight})]
    return model(nodes, [value("x", [4, 64])], [value("y", [4, 64])], weights, opset=opset, ir=ir)


def relative_l2(original, converted, feeds):
    expected, found = run(original, feeds)[0], run(converted, feeds)[0]
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("name", PASSES)
@pytest.mark.parametrize("second_weight", ["w2", "w1"], ids=["own-weight", "shared-weight"])
def test_a_pass_converts_only_the_layers_that_it_is_given(tmp_path, name, second_weight):
    original = two_layers(second_weight)
    edited = to_ir(original, tmp_path)
    assert PASSES[name](edited, {"MatMul_y"}) == 1
    converted = to_proto(edited)
    nodes = {each.name: each for each in converted.graph.node}
    assert nodes["MatMul_h"] == original.graph.node[0]
    assert second_weight not in nodes["MatMul_y"].input
    assert 0 < relative_l2(original, converted, X) < 0.15


@pytest.mark.parametrize("name", PASSES)
def test_a_pass_given_no_layers_changes_nothing(tmp_path, name):
    edited = to_ir(two_layers(), tmp_path)
    before = to_proto(edited)
    assert PASSES[name](edited, set()) == 0
    assert to_proto(edited) == before


@pytest.mark.parametrize("layer", ["Conv_c1", "Conv_c2", "Conv_c3", "Gemm_y"])
def test_one_calibration_serves_any_choice_of_layers(tmp_path, layer):
    edited = to_ir(convnet(), tmp_path)
    fold_batch_norms(edited)
    before = to_proto(edited)
    save_values(tmp_path / "sample.npz", IMAGE)
    names = activations_to_calibrate(edited)
    ranges = measure_ranges(edited, names, [tmp_path / "sample.npz"], weights_dir=tmp_path, scratch_dir=tmp_path)
    assert ranges["x"] == (IMAGE["x"].min(), IMAGE["x"].max())
    assert to_proto(edited) == before
    quantize_static(edited, ranges, layers={layer})
    converted = to_proto(edited)
    assert sum(each.data_type == T.INT8 and len(each.dims) > 1 for each in converted.graph.initializer) == 1
    assert 0 < relative_l2(convnet(), converted, IMAGE) < 0.03


def test_weights_stay_on_disk_until_a_pass_converts_them(tmp_path):
    opened = open_model(saved(two_layers(opset=11, ir=6), tmp_path))
    edited = to_ir(opened.proto, opened.folder)
    raise_opset(edited, 19, "fp8")
    store_as_float8(edited, "float8_e4m3fn", {"MatMul_y"})
    on_disk = [each.name for each in to_proto(edited).graph.initializer if each.external_data]
    assert on_disk == ["w1"]


@pytest.mark.parametrize("dtype", sorted(RECIPES.keys() - {"fp32"}))
def test_names_and_metadata_survive_a_raised_opset(tmp_path, dtype):
    proto = two_layers(opset=10, ir=10)
    for each in proto.graph.node:
        each.metadata_props.add(key="namespace", value=f"module of {each.name}")
    proto.metadata_props.add(key="author", value="someone")
    converted = apply(proto, dtype, tmp_path, [X]).model
    metadata = {each.name: [entry.value for entry in each.metadata_props] for each in converted.graph.node}
    assert all(metadata[name] == [f"module of {name}"] for name in ("MatMul_h", "Tanh_t", "MatMul_y"))
    assert converted.metadata_props == proto.metadata_props


@pytest.mark.parametrize("dtype", ["fp16", "fp8", "int8", "int8-dynamic", "int4"])
def test_new_names_do_not_collide_with_the_users(tmp_path, dtype):
    taken = ["w_scale", "w_float16", "w_restored", "x_uint8", "x_float16", "h_int32"]
    nodes = [node("MatMul", "x w", "h"), node("Sum", " ".join(["h", *taken]), "y")]
    constants = [const(name, [index / 100], np.float32) for index, name in enumerate(taken)]
    proto = model(nodes, [value("x", [4, 64])], [value("y", [4, 64])], [weight("w", 64, 64), *constants])
    result = apply(proto, dtype, tmp_path, [X])
    onnx.checker.check_model(result.path, full_check=True)
    assert 0 < error(proto, result, X) < 0.15


def test_an_opset_that_cannot_be_raised_is_refused(tmp_path):
    nodes = [node("MatMul", "x w", "h"), node("BatchNormalization", "h g g g g", "y", spatial=0)]
    proto = model(nodes, [value("x", [4, 64])], [value("y")], [weight("w", 64, 64), weight("g", 64)], opset=7, ir=4)
    with pytest.raises(RooflightError, match="fp8 needs opset 19") as refusal:
        apply(proto, "fp8", tmp_path)
    assert refusal.value.code == "opset-not-raised"


@pytest.mark.parametrize("dtype", ["fp16", "fp8", "int8"])
def test_a_classifier_keeps_its_map_output(tmp_path, dtype):
    nodes = [node("MatMul", "x w", "h"), node("ZipMap", "h", "y", domain="ai.onnx.ml", classlabels_int64s=[7, 8])]
    scores = onnx.helper.make_map_type_proto(T.INT64, onnx.helper.make_tensor_type_proto(T.FLOAT, None))
    output = onnx.helper.make_value_info("y", onnx.helper.make_sequence_type_proto(scores))
    proto = model(nodes, [value("x", [4, 64])], [output], [weight("w", 64, 2)], 12, domains={"ai.onnx.ml": 1})
    result = apply(proto, dtype, tmp_path, [X])
    assert result.model.graph.output[0] == output
    assert run(result, X)[0][0] == pytest.approx(run(proto, X)[0][0], abs=0.1)
