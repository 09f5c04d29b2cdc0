"""The probes' counts, how their times become ceilings, and when they get another try. Times here are synthetic."""

import math
from dataclasses import replace

import onnx
import pytest

from rooflight.errors import RooflightError
from rooflight.execution.control import Control
from rooflight.experiments.profile import measure
from rooflight.measure.ceilings import cached, memory, probes
from rooflight.measure.ceilings.cached import BestRates, Measured, best_rates
from rooflight.measure.ceilings.measure import ceilings_for
from rooflight.measure.prepare import open_context
from rooflight.records.diagnostics import diagnostic
from rooflight.records.run import ProviderInfo
from rooflight.records.spec import RunSpec
from rooflight.store import cache
from tests.graphs import model, node, saved, value, weight

pytestmark = pytest.mark.usefixtures("empty_home")


def inferred_shapes(proto):
    """From ONNX's own shape inference."""
    graph = onnx.shape_inference.infer_shapes(proto, strict_mode=True).graph
    infos = (*graph.input, *graph.value_info, *graph.output)
    shapes = {info.name: [dim.dim_value for dim in info.type.tensor_type.shape.dim] for info in infos}
    return shapes | {tensor.name: list(tensor.dims) for tensor in graph.initializer}


@pytest.mark.parametrize("make", [probes.read, probes.copy, probes.add])
@pytest.mark.parametrize(("footprint", "length"), [(8 << 10, 7), (3 << 20, 1)])
def test_a_streaming_probe_counts_the_bytes_of_its_operands(make, footprint, length):
    probe = make(footprint, length)
    shapes, nodes = inferred_shapes(probe.model), probe.model.graph.node
    assert probe.read_bytes == sum(4 * math.prod(shapes[name]) for each in nodes for name in each.input)
    assert probe.written_bytes == sum(4 * math.prod(shapes[each.output[0]]) for each in nodes)
    assert (probe.read_bytes + probe.written_bytes) / length == pytest.approx(footprint, rel=0.5 if length > 1 else 0.1)


@pytest.mark.parametrize("dtype", ["fp32", "bf16", "int8"])
@pytest.mark.parametrize("small", [False, True])
def test_a_product_probe_counts_two_flops_for_each_multiply_add(dtype, small):
    for probe in probes.products(dtype, small):
        shapes = inferred_shapes(probe.model)
        depth = math.prod(shapes["w"][1:]) if probe.name == "Conv" else shapes["w"][0]
        assert probe.flops == 2 * math.prod(shapes["y"]) * depth


def test_reading_and_writing_have_their_own_rates():
    """At 30 GB/s reading and 10 writing, a copy runs at 2 / (1/30 + 1/10) = 15, an Add at 3 / (2/30 + 1/10) = 18."""
    rates = {
        "DRAM/read": 30,
        "DRAM/copy": 15,
        "DRAM/add": 18,
        "DRAM on one thread/read": 20,
        "DRAM on one thread/copy": 8,
    }
    (dram,) = memory.levels_of(rates, {})
    assert (dram.gbps, dram.write_gbps, dram.one_thread_gbps, dram.one_thread_write_gbps) == pytest.approx(
        (30, 10, 20, 5)
    )


def test_a_cache_that_measures_no_faster_than_the_next_level_is_not_listed():
    rates = {"L1/read": 90, "L2/read": 205, "L3/read": 100, "DRAM/read": 30}
    assert [level.name for level in memory.levels_of(rates, {"L1": 1, "L2": 2, "L3": 3})] == ["L2", "L3", "DRAM"]


def test_the_size_from_which_an_op_uses_several_threads():
    rates = {f"{size << 10} on one thread/add": 50 for size in (256, 512, 1024)}
    assert memory.parallel_from_bytes(rates | {"262144/add": 52, "524288/add": 80, "1048576/add": 95}) == 512 << 10
    assert memory.parallel_from_bytes({}) is None


def tries(*rates, busy=False):
    """Gives each in turn, and fails the test if asked for more."""
    pending = list(rates)
    return lambda: Measured(pending.pop(0), busy)


def test_figures_that_were_exceeded_are_measured_again_and_the_best_of_each_stays():
    measure = tries({"a": 1, "b": 5}, {"a": 2, "b": 4}, {"a": 1.5})
    assert best_rates("key", measure).rates == best_rates("key", measure).rates == {"a": 1, "b": 5}
    assert [best_rates("key", measure, exceeded=True).rates for _ in range(3)] == [{"a": 2, "b": 5}] * 3


def test_a_busy_machines_figures_are_flagged_until_an_idle_one_replaces_them(monkeypatch):
    assert best_rates("key", tries({"a": 1}, busy=True)).busy_at
    assert best_rates("key", tries()).busy_at
    monkeypatch.setattr(cached, "_RETRY_S", -1)
    monkeypatch.setattr(cached.psutil, "cpu_percent", lambda _: 0)
    assert best_rates("key", tries({"a": 2})) == best_rates("key", tries()) == BestRates({"a": 2}, 2)


def test_a_failed_try_is_not_kept_and_loses_nothing():
    def failing():
        raise RooflightError("no-device", "There is no device.")

    assert best_rates("key", failing) == BestRates(failure=diagnostic("no-device", "There is no device."))
    assert best_rates("key", tries({"a": 1})).rates == best_rates("key", failing, exceeded=True).rates == {"a": 1}


def test_probes_that_fail_say_why_and_are_tried_again(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import onnxruntime\ndef fail(*a, **k): raise RuntimeError('the shader was "
        "rejected')\nonnxruntime.InferenceSession = fail"
    )
    with open_context(RunSpec(""), Control()) as context:
        broken = context.on(replace(context.target, environment={"PYTHONPATH": str(tmp_path)}))
        ceilings, warnings = ceilings_for(broken, ProviderInfo("cpu", "cpu"), ())
    assert (ceilings.levels, ceilings.gflops) == ((), {})
    assert ["the shader was rejected" in str(warning) for warning in warnings] == [True, True]
    assert not list((cache.root() / "ceilings").glob("*"))


def test_a_model_that_beats_the_compute_ceiling_has_it_measured_again(tmp_path, monkeypatch):
    peak_gflops = [0.01, 1e6]

    def run_trials(_, trials):
        rate = peak_gflops.pop(0) if trials[0].probe.flops and peak_gflops else 1e6
        return [(each, (each.probe.flops or each.probe.read_bytes or 1) / rate / 1e6) for each in trials], Measured({})

    monkeypatch.setattr("rooflight.measure.ceilings.measure._run_trials", run_trials)
    monkeypatch.setattr("rooflight.experiments.profile.quantizable_layers", lambda _: [])
    product = model([node("MatMul", "x w", "y")], [value("x", [256, 256])], [value("y")], [weight("w", 256, 256)])
    assert measure(RunSpec(str(saved(product, tmp_path)), runs=2), Control()).ceilings.gflops == pytest.approx(
        {"fp32": 1e6}
    )


@pytest.mark.parametrize(("cache_mib", "footprint_mib"), [(0, 256), (32, 384), (128, 1024), (300, 1200)])
def test_the_dram_probes_outgrow_the_last_cache(cache_mib, footprint_mib):
    assert memory.dram_footprint(cache_mib << 20) == footprint_mib << 20


def test_the_bf16_probes_are_bf16_models():
    assert {probe.model.graph.input[0].type.tensor_type.elem_type for probe in probes.products("bf16")} == {
        onnx.TensorProto.BFLOAT16
    }


@pytest.mark.parametrize(("peak_gflops", "largest_gflop"), [(2, 0.134), (1000, 3.22), (10_000, 17.2), (100_000, 137)])
def test_a_synthetic_device_s_products_grow_until_one_takes_a_millisecond(monkeypatch, peak_gflops, largest_gflop):
    """Each product costs 0.03 ms more than its work, which would hide half of a large GPU's peak in a small one."""
    tried = []

    def run_trials(_, trials):
        tried.extend(trial.probe.flops for trial in trials)
        return [(trial, 0.03 + trial.probe.flops / peak_gflops / 1e6) for trial in trials], Measured({})

    monkeypatch.setattr("rooflight.measure.ceilings.measure._run_trials", run_trials)
    monkeypatch.setattr("rooflight.measure.ceilings.measure._measure_memory", lambda *_: Measured({}))
    with open_context(RunSpec("", "cuda"), Control()) as context:
        ceilings, _ = ceilings_for(context, ProviderInfo("cuda", "cuda"), ())
    assert max(tried) / 1e9 == pytest.approx(largest_gflop, rel=0.01)
    assert ceilings.gflops["fp32"] == pytest.approx(peak_gflops, rel=0.03)
