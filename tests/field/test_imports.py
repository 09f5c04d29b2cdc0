"""Traces of the kinds that people bring are read with the right bytes, FLOPs and kind of time."""

import json

import numpy as np
import pytest

from rooflight.errors import RooflightError
from tests.cli.command import report_of
from tests.field.traces import by_op, imported, ones, record, synthetic_op_summary, synthetic_trace, warning_codes
from tests.graphs import model, node, saved, value, weight

IMAGE, FEATURES = [1, 3, 64, 64], [1, 16, 32, 32]


@pytest.mark.parametrize(("rows", "relu"), [(1, False), (256, False), (256, True)])
def test_a_gemm_with_a_matrix_addend_reads_its_packed_weights(tmp_path, rows, relu):
    nodes = [node("MatMul", "x w", "product"), node("Add", "product skip", "sum")]
    nodes.append(node("Relu" if relu else "Neg", "sum", "y"))
    inputs = [value("x", [rows, 256]), value("skip", [rows, 512])]
    path = saved(model(nodes, inputs, [value("y", [rows, 512])], [weight("w", 256, 512)]), tmp_path)
    trace = record(path, x=ones(rows, 256), skip=ones(rows, 512))
    gemm = imported(trace, path).kernels[0]
    assert gemm.bytes == 4 * (rows * 256 + 256 * 512 + 2 * rows * 512)
    assert gemm.flops == rows * 512 * (2 * 256 + 1 + relu)
    assert imported(trace).kernels[0].bytes is None


def test_weights_that_are_cast_at_load_time_count_as_they_are_read(tmp_path):
    nodes = [node("Cast", "half", "w", to=1), node("MatMul", "x w", "y")]
    path = saved(model(nodes, [value("x", [2, 8])], [value("y")], [weight("half", 8, 4, dtype=np.float16)]), tmp_path)
    assert by_op(imported(record(path, x=ones(2, 8)), path), "MatMul")[0].bytes == 4 * (16 + 32 + 8)


def two_convolutions(folder, between=None):
    nodes = [node("Conv", "x w1", "a", "one", pads=[1] * 4, strides=[2, 2])]
    nodes += [node(between, "a", "b", "between")] if between else []
    nodes.append(node("Conv", "b w2" if between else "a w2", "y", "two", pads=[1] * 4))
    weights = [weight("w1", 16, 3, 3, 3), weight("w2", 16, 16, 3, 3)]
    return saved(model(nodes, [value("x", ["n", 3, 64, 64])], [value("y")], weights), folder)


def partition(provider, op, given=IMAGE):
    return (f"{provider}ExecutionProvider_{op}_0", op, provider, given, FEATURES)


@pytest.mark.parametrize(
    ("provider", "op", "timing"),
    [
        ("CoreML", "1234_CoreML_1234_0", "partition"),
        ("Nnapi", "Nnapi_1234_0", "partition"),
        ("QNN", "QNN_1234_1", "partition"),
        ("Dnnl", "DNNL_1234_0", "partition"),
        ("Tensorrt", "TRTKernel_graph_g_1234_0", "host"),
        ("Unheard", "Compiled", "host"),
    ],
)
def test_the_only_partition_of_any_provider_holds_the_model(tmp_path, provider, op, timing):
    (result,) = imported(synthetic_trace(tmp_path, partition(provider, op)), two_convolutions(tmp_path)).kernels
    assert (result.kernel.source_nodes, result.kernel.timing) == (("one", "two"), timing)
    assert result.flops == 5_603_328
    assert result.bytes == 4 * (3 * 64 * 64 + 16 * 27 + 16 * 144 + 16 * 32 * 32)


def test_a_partitions_shapes_are_inferred_past_onnx_runtimes_own_ops(tmp_path):
    nodes = [node("QuickGelu", "x", "a", domain="com.microsoft"), node("Conv", "a w", "y", strides=[2, 2])]
    proto = model(nodes, [value("x", IMAGE)], [value("y")], [weight("w", 16, 3, 1, 1)], domains={"com.microsoft": 1})
    (result,) = imported(synthetic_trace(tmp_path, partition("QNN", "QNN_7_1")), saved(proto, tmp_path)).kernels
    assert result.flops == 3 * 64 * 64 + 2 * 16384 * 3


def test_partitions_on_either_side_of_a_cpu_node_hold_their_own_nodes(tmp_path):
    fallback = ("between", "Erf", "CPU", FEATURES, FEATURES)
    trace = synthetic_trace(tmp_path, partition("QNN", "QNN_7_1"), fallback, partition("QNN", "QNN_7_2", FEATURES))
    results = imported(trace, two_convolutions(tmp_path, "Erf")).kernels
    assert [result.kernel.source_nodes for result in results] == [("one",), ("between",), ("two",)]
    assert [result.flops for result in results] == [2 * 16384 * 27, 16384, 2 * 16384 * 144]


def test_partitions_that_nothing_separates_have_unknown_costs(tmp_path):
    trace = synthetic_trace(tmp_path, partition("QNN", "QNN_7_1"), partition("QNN", "QNN_7_2", FEATURES))
    assert [result.flops for result in imported(trace, two_convolutions(tmp_path)).kernels] == [None, None]


@pytest.mark.parametrize(
    ("kernel", "is_queued"),
    [
        (partition("Dnnl", "DNNL_1234_0"), False),
        (("act", "Relu", "Xnnpack", IMAGE, IMAGE), False),
        (("act", "Relu", "ACL", IMAGE, IMAGE), False),
        (("act", "Relu", "ROCM", IMAGE, IMAGE), True),
    ],
)
def test_only_an_asynchronous_providers_times_are_called_queueing(tmp_path, kernel, is_queued):
    assert ("host-times-only" in warning_codes(imported(synthetic_trace(tmp_path, kernel)))) == is_queued


@pytest.mark.parametrize(
    ("row", "flops"),
    [
        (("BatchMatMul", "4,16,16,16;4,16,16,64", "ND;ND", "4,16,16,64", "ND"), 2_097_152),
        (("Conv2D", "1,56,56,64;3,3,64,128", "NHWC;HWCN", "1,56,56,128", "NHWC"), 462_422_016),
        (("Conv2D", "1,64,56,56;128,64,3,3", "NCHW;NCHW", "1,128,56,56", "NCHW"), 462_422_016),
        (("Conv2D", "1,4,56,56,16;36,8,16,16", "NC1HWC0;FRACTAL_Z", "1,8,56,56,16", "NC1HWC0"), 462_422_016),
        (("Conv3D", "1,4,4,4,8;1,1,1,8,6", "NDHWC;DHWCN", "1,4,4,4,6", "NDHWC"), 2 * 384 * 8),
        (("DepthwiseConv2D", "1,2,8,8,16;18,1,16,16", "NC1HWC0;FRACTAL_Z", "1,2,8,8,16", "NC1HWC0"), 2 * 2048 * 9),
        (("BatchMatMulV2", "3,4,2,16,16;3,3,4,16,16", "FRACTAL_NZ;FRACTAL_NZ", "3,32,48", "ND"), 2 * 3 * 32 * 48 * 64),
        (("MatMulV2", "64,10;64,48", "ND;ND", "3,1,16,16", "FRACTAL_NZ"), 2 * 16 * 48 * 64),
    ],
)
def test_msprofs_format_columns_decide_the_layout(tmp_path, row, flops):
    assert imported(synthetic_op_summary(tmp_path, row)).kernels[0].flops == flops


@pytest.fixture
def half_product(tmp_path):
    return synthetic_op_summary(tmp_path, ("MatMulV2", "2048,2048;2048,2048", "ND;ND", "2048,2048", "ND"))


@pytest.mark.parametrize("gflops", [300_000, "300000", "fp32=1000, fp16=3e5", {"fp16": 300_000}])
def test_a_given_peak_judges_fp16_kernels(half_product, gflops):
    analysis = imported(half_product, dram_gbps=1600, gflops=gflops)
    verdict = analysis.kernels[0].verdict
    assert (verdict.bound, verdict.efficiency) == ("compute", pytest.approx(2 * 2048**3 / 3e14 / 50e-6))
    assert ("peak-dtype-assumed" in warning_codes(analysis)) == ("fp16" not in str(gflops))


def test_a_dtype_without_a_peak_is_named(half_product):
    assert "peak-missing" in warning_codes(imported(half_product, dram_gbps=1600, gflops="int8=6e5"))


@pytest.mark.parametrize("gflops", ["fast", "fp16=", "fp17=5", "fp16=1=2", {"fp16": -1}, {"fp16": None}, [1]])
def test_a_malformed_peak_is_refused(half_product, gflops):
    with pytest.raises(RooflightError) as raised:
        imported(half_product, gflops=gflops)
    assert raised.value.code == "bad-peaks"


def test_the_command_takes_a_peak_for_each_dtype(half_product):
    report = report_of("import", half_product, "--dram-gbps", 1600, "--gflops", "fp32=1000,fp16=4e5")
    assert (report["ceilings"]["gflops_by_dtype"], report["kernels"][0]["bound"]) == (
        {"fp32": 1e3, "fp16": 4e5},
        "compute",
    )


@pytest.mark.parametrize(
    ("ceilings", "missing"),
    [
        ({}, "its ceilings are not known"),
        ({"gflops": "fp16=4e5"}, "the memory bandwidth is not known"),
        ({"dram_gbps": 1600, "gflops": "fp32=1000"}, "the fp16 peak is not known (add fp16=X"),
    ],
)
def test_the_headline_asks_only_for_the_ceiling_that_is_missing(half_product, ceilings, missing):
    assert missing in imported(half_product, **ceilings).headline


@pytest.mark.parametrize(("dram_gbps", "bound"), [(100, "bandwidth"), (1000, "unknown")])
def test_a_bandwidth_verdict_needs_no_peak_for_int32(tmp_path, dram_gbps, bound):
    """The comparison moves 9 MB in 100 µs, which is 90 GB/s."""
    trace = synthetic_trace(tmp_path, ("equal", "Equal", "CPU", [10**6], [10**6]))
    events = json.loads(trace.read_text())
    for event in (event for event in events if event["cat"] == "Node"):
        event["args"] |= {"input_type_shape": [{"int32": [10**6]}] * 2, "output_type_shape": [{"bool": [10**6]}]}
    trace.write_text(json.dumps(events))
    (result,) = imported(trace, dram_gbps=dram_gbps, gflops="fp32=1").kernels
    assert (result.compute_dtype, result.bytes, result.verdict.bound) == ("int32", 9 * 10**6, bound)
