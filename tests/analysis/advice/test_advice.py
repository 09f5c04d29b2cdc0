"""Each rule finds its own problem, with a gain worked out independently, and leaves a healthy model alone."""

import pytest

from rooflight.analysis.advice.rules import advise
from rooflight.experiments.fix.fixes import REWRITES
from rooflight.models.describe import describe
from rooflight.records.run import Environment
from rooflight.records.spec import RunSpec
from tests.analysis.costs.kernels import ints, op, t, w
from tests.analysis.machine import MB, analysed
from tests.analysis.rotary import decomposed_rotary
from tests.graphs import const, model, node, value


def healthy(time_ms=22.0, **fields):
    """2 GFLOP: 20 ms at the fp32 peak."""
    return op("MatMul", [t(1000, 1000), w(1000, 1000)], [t(1000, 1000)], time_ms, **fields)


def gains(*kernels, **fields):
    findings = advise(analysed(*kernels, **fields))
    assert {finding.fix for finding in findings} <= {None, "narrow-dtype", *REWRITES}
    return {finding.id: pytest.approx(finding.recoverable_ms, 0.01) for finding in findings}


def test_a_healthy_model_gets_none():
    assert gains(healthy(), op("Relu", [t(MB)], [t(MB)], 0.5)) == {}


def test_host_times_are_no_evidence():
    assert gains(healthy(500, timing="host")) == {}


def test_a_decomposed_pattern():
    kernels, graph = decomposed_rotary(8192)
    (finding,) = advise(analysed(*kernels, graph=graph))
    assert (finding.id, finding.fix, len(finding.kernels)) == ("decomposed-rotary-embedding", "fuse-rotary", 7)
    assert finding.recoverable_ms == pytest.approx(7 * (1 - 18 / 98))  # in tables: 2 × 8 + 2, of 12 × 8 + 2
    assert gains(*kernels, healthy(), graph=graph, latencies_ms=(5000,)) == {}


@pytest.mark.parametrize(("dtype", "time_ms", "expected"), [("float32", 12, 9), ("float16", 6, 3), ("int8", 3, None)])
def test_weights_that_could_be_narrower(dtype, time_ms, expected):
    decode = op("MatMul", [t(1, 5000), w(5000, 5000, dtype=dtype)], [t(1, 5000)], time_ms)
    assert gains(decode).get("weight-traffic") == expected


def test_conversions_that_buy_nothing():
    cast = op("Cast", [t(MB, dtype="float16")], [t(MB)], 4)
    assert gains(cast, healthy()) == {"conversions": 4}


@pytest.mark.parametrize(("quantize_ms", "expected"), [(4, {}), (18, {"conversions": 4})])
def test_conversions_are_set_against_what_they_save(quantize_ms, expected):
    quantize = op("QuantizeLinear", [t(20 * MB)], [t(20 * MB, dtype="int8")], quantize_ms)
    product = op("MatMulInteger", [t(1000, 1000, dtype="int8")] * 2, [t(1000, 1000, dtype="int32")], 6)
    assert gains(quantize, product) == expected


def test_cpu_fallback_leaves_out_the_wait_in_a_copy():
    wait = op("MemcpyToHost", [t(MB)], [t(MB)], 5, provider="directml", timing="host")
    on_device = healthy(name="device", provider="directml", timing="device")
    (finding,) = advise(analysed(on_device, wait, healthy(note="No kernel at opset 22."), provider="directml"))
    assert (finding.id, finding.recoverable_ms) == ("cpu-fallback", 22)
    assert "(No kernel at opset 22)" in finding.text


@pytest.mark.parametrize(("batch", "expected"), [("batch", 3), (1, None)])
def test_shape_arithmetic_on_open_dimensions(batch, expected):
    nodes = [node("Shape", "x", "s"), node("Mul", "s one", "m"), node("Reshape", "x m", "y")]
    graph = describe(model(nodes, [value("x", [batch, 4])], [value("y")], [const("one", [1])]))
    shape = op("Shape", [t(1, 4)], [ints(2)], 1, source_nodes=("Shape_s",))
    mul = op("Mul", [ints(2), ints(1)], [ints(2)], 2, source_nodes=("Mul_m",))
    assert gains(shape, mul, healthy(), graph=graph).get("shape-arithmetic") == expected


@pytest.mark.parametrize(("cached", "expected"), [(9999, 25), (0, None)])
def test_a_cache_that_is_copied(cached, expected):
    nodes = [node("Concat", "past new", "present", axis=0), node("MatMul", "q present", "y")]
    graph = describe(model(nodes, [value(name) for name in ("past", "new", "q")], [value("y"), value("present")]))
    copy = op("Concat", [t(cached, 2500), t(1, 2500)], [t(cached + 1, 2500)], 25, source_nodes=("Concat_present",))
    assert gains(copy, graph=graph).get("kv-cache-copy") == expected


def test_a_cache_that_could_be_shared():
    inputs = [t(1, 1, 150), None, None, *[t(1, 1, 250_000, 50)] * 2]
    attention = op("GroupQueryAttention", inputs, [t(1, 1, 50), *[t(1, 1, 250_001, 50)] * 2], 30)
    assert gains(attention) == {"kv-cache-share": 10}  # 100 MB at 10 GB/s


def test_a_kernel_far_below_its_roof():
    assert gains(healthy(100)) == {"below-roof": 60}


@pytest.mark.parametrize(("threads", "expected"), [(1, {"threads": 22.5}), (4, {}), (8, {}), (64, {"threads": 10})])
def test_thread_count(threads, expected):
    machine = {"spec": RunSpec("synthetic.onnx", threads=threads), "environment": Environment("", "", 4, 0, "", "")}
    assert gains(healthy(30), **machine) == expected


def test_findings_are_ranked_and_carry_their_share():
    findings = advise(analysed(op("Cast", [t(MB, dtype="float16")], [t(MB)], 20), healthy(80)))
    assert [(each.id, each.share) for each in findings] == [("below-roof", 0.4), ("conversions", 0.2)]
