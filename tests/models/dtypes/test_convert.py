"""Conversions as a user gets them: in workers, load-tested and cached."""

import threading
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest

from rooflight.errors import Cancelled, RooflightError
from rooflight.execution.control import Control
from rooflight.measure.convert import convert
from rooflight.measure.prepare import find_inputs, open_context, prepare
from rooflight.models.outputs import output_differences, summarise_differences
from rooflight.records.spec import RunSpec
from tests.graphs import dense, model, node, saved, value, weight
from tests.models.dtypes.bench import Result, normal


def conversion(path, dtype, control=None, **settings):
    """Converts without the reference runs, which these tests do not need."""
    spec = RunSpec(str(path), dtype=dtype, **settings)
    with open_context(spec, control or Control()) as context:
        return find_inputs(context, lambda prepared: convert(prepared, context, dtype))[1].conversion


@pytest.fixture(scope="module")
def original_minilm(minilm):
    spec = RunSpec(minilm, dims={"batch_size": 1, "sequence_length": 128})
    with open_context(spec, Control()) as context:
        yield context, *find_inputs(context, lambda prepared: context.outputs(prepared))


@pytest.mark.parametrize(
    ("dtype", "limit"),
    {"fp16": 0.01, "bf16": 0.03, "fp8": 0.15, "fp8-e5m2": 0.3, "int8": 0.35, "int8-dynamic": 0.35, "int4": 0.4}.items(),
)
def test_minilm_stays_within_its_error_limits(original_minilm, dtype, limit):
    context, original, references = original_minilm
    converted = convert(original, context, dtype)
    accuracy = summarise_differences(output_differences(references, context.outputs(converted)[0]))
    assert limit / 100 < accuracy.relative_l2 < limit
    assert not accuracy.non_finite
    if dtype == "int8":  # 6 layers of 6 weights
        assert Result(None, converted.path).executed_ops().count("MatMulIntegerToFloat") == 36
        assert "synthetic" in " ".join(converted.conversion.notes)


def test_the_cache_goes_by_content_and_the_users_folder_is_untouched(tmp_path, empty_home):
    folder = tmp_path / "theirs"
    folder.mkdir()
    onnx.save(dense(), folder / "model.onnx", save_as_external_data=True, location="weights.bin")
    before = {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.iterdir()}
    stages = []
    control = Control(lambda stage, done: stages.append(stage))
    first = conversion(folder / "model.onnx", "int8", control)
    assert {"Converting to int8", "Calibrating", "Loading the model"} <= set(stages)
    assert {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.iterdir()} == before
    assert Path(first.path).is_relative_to(empty_home)

    stages.clear()
    moved = folder.rename(tmp_path / "moved")
    assert conversion(moved / "model.onnx", "int8", control) == first
    assert "Calibrating" not in stages
    (moved / "weights.bin").write_bytes(normal(64, 64).tobytes())
    assert conversion(moved / "model.onnx", "int8").path != first.path


def test_given_inputs_calibrate_and_are_part_of_the_key(tmp_path):
    path, scales = saved(dense(), tmp_path), []
    for peak in (25.5, 255):
        np.savez(tmp_path / "inputs.npz", x=np.full((4, 64), peak, np.float32))
        made = conversion(path, "int8", inputs=(str(tmp_path / "inputs.npz"),))
        result = Result(None, Path(made.path))
        scales.append(result.constants()[result.nodes("QuantizeLinear")[0].input[1]])
        assert "measured on those same inputs" in " ".join(made.notes)
    assert scales == pytest.approx([0.1, 1])


def test_bf16_is_the_real_graph_where_that_runs_and_labelled_where_not(tmp_path):
    path = saved(dense(), tmp_path)
    assert conversion(path, "bf16", provider="openvino").label == "bf16 weights and activations"
    fallback = conversion(path, "bf16")
    assert fallback.label == "bf16 weights, computed in fp32: this provider lacks bf16 kernels"
    assert "no kernel for MatMul" in fallback.notes[0]


def test_a_bf16_model_that_the_provider_cannot_run_gets_the_same_fallback(tmp_path):
    ends = ([value(name, [4, 64], onnx.TensorProto.BFLOAT16)] for name in "xy")
    proto = model([node("MatMul", "x w", "y")], *ends, [weight("w", 64, 64, dtype=ml_dtypes.bfloat16)])
    assert "computed in fp32" in conversion(saved(proto, tmp_path), "bf16").label


def test_a_decoder_gets_its_cache_in_the_new_type():
    with open_context(RunSpec("sample:llama-gqa", dtype="fp16", share_kv=True), Control()) as context:
        converted = prepare(context)
        outputs = context.outputs(converted)[0]
    assert {outputs[name].dtype.name for name in converted.plan.cache_pairs.values()} == {"float16"}
    assert outputs["logits"].dtype == np.float32


def test_a_result_that_does_not_run_is_refused_and_not_kept(tmp_path, empty_home):
    nodes = [node("MatMul", "x w", "h"), node("Mystery", "h", "y", domain="theirs")]
    proto = model(nodes, [value("x", [4, 64])], [value("y", [4, 64])], [weight("w", 64, 64)], domains={"theirs": 1})
    with pytest.raises(RooflightError, match=r"converted to int4, but cpu did not run it.*Mystery") as refusal:
        conversion(saved(proto, tmp_path), "int4")
    assert refusal.value.code == "converted-model-does-not-run"
    assert not list(empty_home.rglob("*.onnx"))


def test_cancelling_the_load_test_is_not_taken_for_a_lack_of_kernels(tmp_path, empty_home):
    cancel = threading.Event()
    control = Control(lambda stage, done: stage == "Loading the model" and cancel.set(), cancel)
    with pytest.raises(Cancelled):
        conversion(saved(dense(), tmp_path), "fp16", control)
    assert not list(empty_home.rglob("*.onnx"))
