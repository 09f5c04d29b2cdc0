"""Times, memory levels and verdicts."""

import pytest

from rooflight.analysis.groups import group_by
from rooflight.analysis.memory import live_activations
from rooflight.analysis.times import latency_of
from rooflight.records.ceilings import Ceilings, MemoryLevel
from rooflight.records.experiment import OpExperiment, Timings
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
    assert "dram_gbps=" in analysis.headline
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


def test_the_headline_gives_the_share_and_never_takes_itself_back():
    assert "75% of kernel time is compute-bound, led by MatMul" in analysed(big_relu(15), big_matmul(45)).headline
    assert analysed(big_relu(100), big_matmul(25)).headline == (
        "Slow kernels limit this model: 80% of kernel time goes to kernels that run far below every peak of this "
        "machine, led by Relu with 80% of the time, whose own instructions take 5.0 times as long as moving its bytes "
        "would."
    )


def experiment(warm_ms, cold_ms, near_ms=None):
    """A streaming kernel takes 10 ms warm and 20 ms cold."""
    return OpExperiment(Timings(warm_ms, 10, 0.01), Timings(cold_ms, 20, 0.01), near_ms, kernels=("Relu",))


@pytest.mark.parametrize(
    ("time_ms", "experiments", "category", "evidence"),
    [
        (39, (), "bandwidth", "modelled"),
        (59, (), "bandwidth", "modelled"),
        (61, (), "slow", "modelled"),
        (50, (experiment(39, 39),), "bandwidth", "measured"),  # alone, it keeps up with a streaming kernel
        (50, (experiment(48, 50),), "compute", "measured"),  # it is no faster in cache
        (50, (experiment(30, 50),), "bandwidth", "measured"),
        (50, (experiment(50, 50, near_ms=30),), "bandwidth", "measured"),  # too large for the cache, until sliced
        (70, (experiment(70, 70, near_ms=15),), "bandwidth", "measured"),  # 3.5 times the stream, and fast in cache
        (70, (experiment(70, 70, near_ms=60),), "slow", "measured"),
        (100, (experiment(100, 100, near_ms=15),), "slow", "measured"),
        (240, (experiment(240, 240, near_ms=100),), "slow", "measured"),
        (240, (experiment(30, 30),), "slow", "modelled"),  # something in the model slows it
    ],
)
def test_low_intensity_is_not_enough_to_be_bandwidth_bound(time_ms, experiments, category, evidence):
    verdict = analysed(big_relu(time_ms), experiments=experiments).kernels[0].verdict
    assert (verdict.category, verdict.evidence) == (category, evidence)
    assert verdict.bound == ("compute" if category == "slow" else category)


def test_an_op_that_is_far_slower_than_its_cache_but_quicker_than_dram_is_compute_bound():
    verdict = analysed(op("Relu", [t(4 * MB)], [t(4 * MB)], 0.5)).kernels[0].verdict  # 0.08 ms in L3, 0.8 from DRAM
    assert (verdict.category, verdict.limits.level) == ("compute", "L3")


def test_writing_has_its_own_rate_and_a_small_op_has_one_thread():
    dram = MemoryLevel("DRAM", 10, write_gbps=5, one_thread_gbps=4, one_thread_write_gbps=2)
    ceilings = Ceilings((dram,), {"fp32": 100}, parallel_from_bytes=10_000_000)
    large, small = analysed(big_relu(), op("Relu", [t(MB)], [t(MB)], name="small"), ceilings=ceilings).kernels
    assert (large.verdict.limits.bandwidth_ms, large.verdict.limits.memory_ms) == pytest.approx((10 + 20, 10 + 20))
    assert (small.verdict.limits.bandwidth_ms, small.verdict.limits.memory_ms) == pytest.approx((0.1 + 0.2, 0.25 + 0.5))


def test_a_group_has_the_verdict_that_holds_most_of_its_time_and_shows_the_split():
    (group,) = group_by(analysed(big_relu(30, name="a"), big_relu(30, name="b"), big_relu(90, name="c")), "op")
    assert (group.verdict.category, group.time_by_category) == ("slow", {"bandwidth": 60, "slow": 90})


@pytest.mark.parametrize(
    ("kernel", "fields", "words"),
    [
        (big_relu(), {"latencies_ms": (30, 35, 40, 40, 45, 50)}, "anywhere from 30.0 ms to 50.0 ms"),
        (big_relu(), {"latencies_ms": (60,)}, "67% of the 60.0 ms latency"),
        (big_relu(10), {}, "Above the peak"),
        (big_relu(timing="host"), {}, "Host times only"),
        (big_relu(), {"provider": "directml"}, "Fell back from directml"),
        (big_relu(), {"graph": structure("r Relu x -> y")}, "Not traced"),
        (op("Mystery", [t(4)], [t(4)]), {}, "Bytes or FLOPs are unknown"),
    ],
)
def test_each_doubt_gets_its_one_warning(kernel, fields, words):
    (warning,) = analysed(kernel, **fields).warnings
    assert words in str(warning)
