"""Times, memory levels and verdicts."""

import pytest

from rooflight.analysis.memory import live_activations
from rooflight.analysis.times import latency_of
from rooflight.records.ceilings import Ceilings
from tests.analysis.costs.kernels import ints, op, t, w
from tests.analysis.machine import MB, analysed
from tests.runs import structure


def big_relu(time_ms=40.0, **fields):
    """200 MB: 20 ms from DRAM."""
    return op("Relu", [t(100 * MB)], [t(100 * MB)], time_ms, **fields)


def big_matmul(time_ms=25.0, dtype="float32", **fields):
    """2 GFLOP: 20 ms at the peak."""
    return op("MatMul", [t(1000, 1000, dtype=dtype)] * 2, [t(1000, 1000, dtype=dtype)], time_ms, **fields)


@pytest.mark.parametrize(("count", "low", "high"), [(5, None, None), (6, 1, 6), (10, 2, 9), (100, 40, 61)])
def test_the_interval_is_the_textbook_pair_of_order_statistics(count, low, high):
    latency = latency_of(range(count, 0, -1))
    assert (latency.median, latency.low, latency.high) == ((count + 1) / 2, low, high)


def test_the_tracer_comes_off_the_median_and_the_remainder_is_shown():
    analysis = analysed(big_relu(samples_ms=(3, 100, 2, 4, 1), tracer_ms=0.5), latencies_ms=(2,))
    assert (analysis.kernels[0].time_ms, analysis.kernels[0].spread_ms, analysis.unattributed_ms) == (2.5, 2, -0.5)


@pytest.mark.parametrize(
    ("fields", "time_ms", "unresolved"),
    [
        ({"samples_ms": (0.004,), "tracer_ms": 0.005}, 0, True),
        ({"samples_ms": (0.001,), "resolution_ms": 0.002}, 0.001, True),
        ({"samples_ms": ()}, None, False),
        ({"timing": "host"}, 40, False),
    ],
)
def test_an_unusable_time_gives_no_rate(fields, time_ms, unresolved):
    result = analysed(big_relu(**fields)).kernels[0]
    assert (result.time_ms, result.unresolved) == (time_ms, unresolved)
    assert (result.gbps, result.verdict.efficiency, result.bytes) == (None, None, 200e6)
    assert result.verdict.bound == "unknown" or time_ms == 0.001


@pytest.mark.parametrize(
    ("kernel", "bound", "efficiency"),
    [
        (big_relu(), "bandwidth", 0.5),
        (big_relu(10), "bandwidth", 2),
        (big_relu(80, calls=2), "bandwidth", 0.5),
        (big_matmul(), "compute", 0.8),
        (op("Add", [ints(4), ints(4)], [ints(4)], 0.004), "overhead", 0.25),
        (op("Add", [ints(10 * MB)] * 2, [ints(10 * MB)], 12), "bandwidth", 0.5),
        (big_matmul(dtype="float64"), "unknown", None),
        (op("Mystery", [t(100 * MB)], [t(100 * MB)]), "unknown", None),
    ],
)
def test_the_largest_of_three_times_names_the_bound(kernel, bound, efficiency):
    verdict = analysed(kernel).kernels[0].verdict
    assert (verdict.bound, verdict.efficiency) == (bound, pytest.approx(efficiency))


def test_without_ceilings_there_are_rates_but_no_verdicts():
    analysis = analysed(big_relu(), ceilings=Ceilings())
    assert (analysis.kernels[0].gbps, analysis.kernels[0].verdict.bound) == (5, "unknown")
    assert "--dram-gbps" in analysis.headline
    assert analysed(big_relu(), ceilings=Ceilings().overridden(10, 100)).kernels[0].verdict.efficiency == 0.5


def layers(count, **fields):
    """Each reads a 3 MB weight of its own."""
    inputs = [[t(1, 866, name=f"h{i}"), w(866, 866)] for i in range(count)]
    return [op("MatMul", inputs[i], [t(1, 866, name=f"h{i + 1}")], name=f"m{i}", **fields) for i in range(count)]


def test_a_weight_is_as_far_as_the_whole_model_and_the_activation_beside_it_is_near():
    assert analysed(*layers(180)).kernels[90].levels == ("L2", "DRAM", "L3")
    assert analysed(*layers(5)).kernels[3].levels[1] == "L3"


def test_a_replayed_kernel_is_judged_at_its_own_footprint():
    assert analysed(*layers(180, timing="isolated")).kernels[90].levels == ("L3",) * 3


def test_a_loop_keeps_its_body_in_cache():
    body = op("MatMul", [t(1, 100), w(100, 100)], [t(1, 100)], calls=50)
    assert analysed(big_relu(), body).kernels[1].levels == ("L2",) * 3


def test_outputs_take_over_freed_memory():
    chain = [op("Relu", [t(4 * MB, name=f"h{i}")], [t(4 * MB, name=f"h{i + 1}")], name=f"r{i}") for i in range(100)]
    assert analysed(*chain).kernels[50].levels == ("L3", "L3")


def test_a_tensor_goes_cold_while_others_are_used():
    first = op("Relu", [t(1000)], [t(1000, name="kept")], name="first")
    last = op("Relu", [t(1000, name="kept")], [t(1000)], name="last")
    assert analysed(first, last, big_relu()).kernels[1].levels[0] == "L2"
    assert analysed(first, big_relu(), last).kernels[2].levels[0] == "DRAM"


def test_a_view_shares_its_inputs_memory():
    kernels = (
        op("Relu", [t(100, name="x")], [t(100, name="a")]),
        op("Reshape", [t(100, name="a")], [t(10, 10, name="b")]),
        op("MatMul", [t(10, 10, name="b"), w(10, 50)], [t(10, 50, name="c")]),
        op("ReduceSum", [t(10, 50, name="c")], [t(1, name="y")]),
    )
    analysis = analysed(*kernels, graph=structure("s ReduceSum c -> y"))
    assert live_activations(analysis) == [800, 800, 2800, 2404]
    assert analysis.kernels[1].levels == (None, None)


def test_a_partition_and_its_members_are_not_both_counted():
    whole = op("Fused", [t(4)], [t(4)], 30, timing="partition")
    analysis = analysed(whole, big_matmul(timing="isolated", partition="Fused"))
    assert (analysis.kernel_ms, [result.counted for result in analysis.kernels]) == (25, [False, True])
    assert analysed(whole, big_matmul(timing="isolated", partition="Fused", samples_ms=())).kernel_ms == 30


def test_the_headline_gives_the_share_and_says_when_the_roof_is_far():
    near, far = analysed(big_relu(25), big_matmul(75)).headline, analysed(big_relu(100), big_matmul(25)).headline
    assert all(words in near for words in ("75% of kernel time is compute-bound", "MatMul"))
    assert all(
        words in far for words in ("80% of kernel time is bandwidth-bound", "faster memory alone would not help")
    )
    assert "far below" not in analysed(big_matmul()).headline


@pytest.mark.parametrize(
    ("kernel", "fields", "words"),
    [
        (big_relu(), {"latencies_ms": (30, 35, 40, 40, 45, 50)}, "anywhere from 30.0 ms to 50.0 ms"),
        (big_relu(), {"latencies_ms": (60,)}, "67% of the 60.0 ms latency"),
        (big_relu(10), {}, "Above the roof"),
        (big_relu(timing="host"), {}, "Host times only"),
        (big_relu(), {"provider": "directml"}, "Fell back from directml"),
        (big_relu(), {"graph": structure("r Relu x -> y")}, "Not traced"),
        (op("Mystery", [t(4)], [t(4)]), {}, "No cost"),
    ],
)
def test_each_doubt_gets_its_one_warning(kernel, fields, words):
    (warning,) = analysed(kernel, **fields).warnings
    assert words in warning
