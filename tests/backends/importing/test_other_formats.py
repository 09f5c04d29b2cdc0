"""Ascend's kernel_details, benchmark_app's counters and trtexec's profile."""

import json
import subprocess
import sys

import pytest

from rooflight.errors import RooflightError
from tests.field.traces import imported, warning_codes
from tests.graphs import model, node, saved, value, weight

SYNTHETIC_KERNEL_DETAILS = '''\
Step Id,Device_id,Name,Type,Accelerator Core,Start Time(us),Duration(us),Input Shapes,Input Data Types,\
Input Formats,Output Shapes,Output Data Types,Output Formats
,0,aclnnZero_ZerosLike,ZerosLike,AI_VECTOR_CORE,5.000\t,1.5,"""8""",FLOAT,ND,"""8""",FLOAT,ND
3,0,aclnnMm_MatMulV2,MatMulV2,AI_CORE,10.000\t,20.5,"""8,64;64,32""",FLOAT16;FLOAT16,ND;ND,"""8,32""",FLOAT16,ND
4,0,aclnnMm_MatMulV2,MatMulV2,AI_CORE,90.000\t,22.5,"""8,64;64,32""",FLOAT16;FLOAT16,ND;ND,"""8,32""",FLOAT16,ND
'''
SYNTHETIC_COUNTERS = """\
layerName;execStatus;layerType;execType;realTime (ms);cpuTime (ms);
x;NOT_RUN;Parameter;unknown_f32;0.000;0.000;
conv;EXECUTED;Convolution;jit_avx2_FP32;1.250;1.250;
Total;;;;1.250;1.250;

layerName;execStatus;layerType;execType;realTime (ms);cpuTime (ms);
x;NOT_RUN;Parameter;unknown_f32;0.000;0.000;
conv;EXECUTED;Convolution;jit_avx2_FP32;1.750;1.750;
Total;;;;1.750;1.750;
"""
SYNTHETIC_SORTED_COUNTERS = """\
layerName,execStatus,layerType,execType,realTime (ms),cpuTime (ms),"proportion (%)
"
conv,Status.EXECUTED,Convolution,jit_avx2_f32,1.250,1.250,100.00%

Total time: 1.25 milliseconds
"""


def written(folder, content):
    (folder / "synthetic").write_text(content if isinstance(content, str) else json.dumps(content))
    return folder / "synthetic"


def small_cnn(folder, batch=1):
    nodes = [node("Conv", "x w", "a", "conv", pads=[1] * 4), node("Relu", "a", "b", "relu")]
    nodes += [node("Sigmoid", "b", "c", "gate"), node("Mul", "b c", "d", "swish")]
    nodes += [node("MatMul", "d v", "e", "project"), node("Softmax", "e", "f", "softmax"), node("Neg", "f", "y", "neg")]
    weights = [weight("w", 16, 16, 3, 3), weight("v", 32, 8)]
    return saved(model(nodes, [value("x", [batch, 16, 32, 32])], [value("y")], weights), folder)


def synthetic_trtexec(*names):
    return [{"count": 10}, *({"name": name, "timeMs": 5, "averageMs": 0.5, "medianMs": 0.25} for name in names)]


def test_kernel_details_are_split_by_step(tmp_path):
    analysis = imported(written(tmp_path, SYNTHETIC_KERNEL_DETAILS))
    (result,) = analysis.kernels
    assert result.kernel.samples_ms == pytest.approx((0.0205, 0.0225))
    assert (result.bytes, result.flops) == (2 * (512 + 2048 + 256), 2 * 8 * 32 * 64)
    assert "kernels-outside-steps" in warning_codes(analysis)


def test_kernel_details_of_the_lowest_level_take_types_from_names(tmp_path):
    text = "Name,Type,Accelerator Core,Start Time(us),Duration(us)\naclnnMul_MulAiCore_Mul,N/A,N/A,1.0,4.5\n"
    (result,) = imported(written(tmp_path, text)).kernels
    assert (result.kernel.op, result.time_ms, result.bytes) == ("Mul", pytest.approx(0.0045), None)


@pytest.mark.parametrize(
    ("text", "samples_ms"), [(SYNTHETIC_COUNTERS, (1.25, 1.75)), (SYNTHETIC_SORTED_COUNTERS, (1.25,))]
)
def test_each_request_in_benchmark_apps_counters_is_a_sample(tmp_path, text, samples_ms):
    (result,) = imported(written(tmp_path, text)).kernels
    assert (result.kernel.samples_ms, result.compute_dtype, result.bytes) == (samples_ms, "fp32", None)


def test_real_counters_get_their_costs_from_the_model(tmp_path):
    path = small_cnn(tmp_path)
    options = ["-m", path, "-niter", "3", "-infer_precision", "f32", "-report_type", "average_counters"]
    command = [sys.executable, "-c", "from openvino.tools.benchmark.main import main; main()", *options]
    subprocess.run([*command, "-report_folder", tmp_path], check=True, capture_output=True)
    results = imported(tmp_path / "benchmark_average_counters_report.csv", path).kernels
    (conv,) = (result for result in results if result.kernel.op == "Convolution")
    assert conv.kernel.source_nodes[:2] == ("conv", "relu")
    assert conv.bytes == 4 * (2 * 16384 + 16 * 144)
    assert conv.flops == 16384 * (2 * 144 + len(conv.kernel.source_nodes) - 1)


TRTEXEC_LAYERS = synthetic_trtexec(
    "Reformatting CopyNode for Input Tensor 0 to conv + relu",
    "conv + relu",
    "PWN(PWN(gate), swish)",
    "{ForeignNode[project...neg]}",
)


def test_trtexec_layers_are_traced_by_the_names_that_they_are_made_of(tmp_path):
    analysis = imported(written(tmp_path, TRTEXEC_LAYERS), small_cnn(tmp_path))
    results = analysis.kernels
    expected = [(), ("conv", "relu"), ("gate", "swish"), ("project", "softmax", "neg")]
    assert [result.kernel.source_nodes for result in results] == expected
    assert [result.kernel.op for result in results] == ["Reformat", "Conv", "PointWise", "ForeignNode"]
    assert [result.flops for result in results] == [None, 16384 * (2 * 144 + 1), 2 * 16384, 4096 * (2 * 32 + 5 + 1)]
    assert (results[1].bytes, results[1].time_ms) == (4 * (2 * 16384 + 16 * 144), 0.25)
    assert "layer-dtypes-assumed" in warning_codes(analysis)


def test_trtexec_without_shapes_has_times_alone(tmp_path):
    trace = written(tmp_path, TRTEXEC_LAYERS)
    assert {(result.flops, result.kernel.source_nodes) for result in imported(trace).kernels} == {(None, ())}
    analysis = imported(trace, small_cnn(tmp_path, "batch"))
    assert {result.bytes for result in analysis.kernels} == {None}
    assert "layer-shapes-unknown" in warning_codes(analysis)


@pytest.mark.parametrize(
    ("content", "code"),
    [
        ([{"count": 0}], "trtexec-no-layers"),
        ([{"startEnqMs": 1.0, "endEnqMs": 2.0}], "trtexec-no-layers"),
        ([{"name": "conv", "averageMs": -1}], "trtexec-profile-damaged"),
        (json.dumps(TRTEXEC_LAYERS)[:-20], "trtexec-profile-damaged"),
        ("Command line parameters\nm;model.onnx\n", "counters-columns-missing"),
        (SYNTHETIC_COUNTERS.replace("1.750", "soon"), "trace-bad-duration"),
        ("Name,Type,Accelerator Core\nmm,MatMul,AI_CORE\n", "kernel-details-columns-missing"),
    ],
    ids=lambda _: "",
)
def test_another_export_or_a_damaged_one_is_refused(tmp_path, content, code):
    with pytest.raises(RooflightError) as raised:
        imported(written(tmp_path, content))
    assert raised.value.code == code
