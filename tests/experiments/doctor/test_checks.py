"""Each check, on real kernels that are given synthetic times and ceilings: once healthy, and with each fault."""

import numpy as np
import onnx
import pytest
from msgspec.structs import replace

from rooflight.analysis.analyse import analyse
from rooflight.execution.control import Control
from rooflight.experiments.doctor import checks, models
from rooflight.experiments.doctor.checks import Reference
from rooflight.measure.prepare import open_context
from rooflight.measure.profile import record_run
from rooflight.records.ceilings import DRAM, Ceilings, MemoryLevel
from rooflight.records.diagnostics import diagnostic
from rooflight.records.spec import RunSpec

SIDE, ROWS = 512, 1024
# At 100 GFLOP/s, the products' 268 and 33.6 MFLOP need 2.68 and 0.336 ms. At 10 GB/s, the Relu's 8.4 MB need 0.84 ms.
CEILINGS = Ceilings((MemoryLevel(DRAM, 10),), {"fp32": 100}, dispatch_ms=0.001)
HEALTHY_MS = {"large_product": 3.0, "small_product": 0.4, "large_relu": 1.0} | dict.fromkeys(models.TINY_OPS, 0.002)
ONES = {"y": np.ones(100, np.float32)}


def recorded(model, folder):
    onnx.save(model, folder / "model.onnx")
    with open_context(RunSpec(str(folder / "model.onnx"), runs=1), Control()) as context:
        return replace(record_run(context, check_outputs=False)[1], warnings=())


@pytest.fixture(scope="module")
def known(tmp_path_factory):
    return recorded(models.known_ops(SIDE, ROWS), tmp_path_factory.mktemp("known"))


@pytest.fixture(scope="module")
def layers(tmp_path_factory):
    return recorded(models.layers(), tmp_path_factory.mktemp("layers"))


def timed(run, times_ms, **changes):
    times_ms = HEALTHY_MS | times_ms
    samples = {name: () if time_ms is None else (time_ms,) for name, time_ms in times_ms.items()}
    kernels = tuple(replace(k, samples_ms=samples[k.name], tracer_ms=0, resolution_ms=0) for k in run.kernels)
    return analyse(replace(run, **{"kernels": kernels, "ceilings": CEILINGS, **changes}))


def failed(analysis):
    outcomes = {
        "growth": checks.time_grows(analysis, SIDE),
        "product-time": checks.time_matches_loop(analysis, SIDE, Reference(3.2)),
        "verdicts": checks.known_verdicts(analysis),
        "roof": checks.under_the_roof(analysis),
    }
    return {name for name, outcome in outcomes.items() if not outcome.ok}


@pytest.mark.parametrize(
    ("times_ms", "expected"),
    [
        ({}, set()),
        ({"tiny_0": 0.5}, set()),
        ({"small_product": 2.0}, {"growth"}),
        ({"large_product": 6.0}, {"product-time"}),
        ({"large_product": 2.3}, {"roof"}),
        ({"large_relu": 0.5}, {"roof"}),
        ({"large_relu": 5.0}, {"verdicts"}),
        (dict.fromkeys(models.TINY_OPS, 0.5), {"verdicts"}),
        ({"large_product": None}, {"growth", "product-time", "verdicts", "roof"}),
    ],
)
def test_each_wrong_time_fails_its_own_check(known, times_ms, expected):
    assert failed(timed(known, times_ms)) == expected


def test_ceilings_that_are_too_high_or_unknown_fail(known):
    assert failed(timed(known, {}, ceilings=replace(CEILINGS, gflops={"fp32": 1000}))) == {"verdicts"}
    assert failed(timed(known, {}, ceilings=Ceilings())) == {"verdicts", "roof"}


@pytest.mark.parametrize(("latency_ms", "ok"), [(4.6, True), (9.0, False), (2.0, False)])
def test_times_must_add_up_to_the_latency(known, latency_ms, ok):
    assert checks.adds_up(timed(known, {}).run.kernels, Reference(latency_ms), "Timed").ok is ok


def test_a_miss_is_put_down_to_noise_only_if_the_reference_scatters_as_much():
    steady, unsteady = Reference.of(10, [10, 10.1, 10.2] * 5), Reference.of(10, [10, 10, 20] * 5)
    outcomes = [checks.waits(SIDE, 20, steady), checks.waits(SIDE, 20, unsteady), checks.waits(SIDE, 2, unsteady)]
    assert [(each.ok, each.is_within_noise) for each in outcomes] == [(False, False), (False, True), (False, False)]


def test_an_op_with_no_time_is_not_counted_as_zero(known):
    assert not checks.adds_up(timed(known, {"tiny_3": None}).run.kernels, Reference(4.4), "Timed").ok


@pytest.mark.parametrize(
    ("outputs", "ok"),
    [
        ({"y": ONES["y"] * 1.002}, True),
        ({"y": ONES["y"] * 1.05}, False),
        ({"y": np.append(ONES["y"][1:], np.float32("nan"))}, False),
        ({"y": ONES["y"][:50]}, False),
        ({}, False),
    ],
)
def test_outputs_may_differ_only_by_rounding(outputs, ok):
    assert checks.outputs_match(ONES, outputs).ok is ok


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({}, "Nothing fell back"),
        ({"provider": "cpu"}, "fell back to the CPU: Softmax"),
        ({"timing": "host"}, "Softmax has no time of its own"),
        ({"samples_ms": (), "note": "Alone, it fails."}, "Softmax has no time. Alone, it fails."),
    ],
)
def test_every_op_must_run_on_the_device_and_be_timed_there(layers, change, said):
    on_device = [replace(kernel, provider="cuda", timing="isolated") for kernel in layers.kernels]
    kernels = tuple(replace(kernel, **change) if kernel.op == "Softmax" else kernel for kernel in on_device)
    run = replace(layers, kernels=kernels, provider=replace(layers.provider, used="cuda"))
    outcome = checks.ran_on_the_device(analyse(run))
    assert outcome.ok == (not change) and said in outcome.detail


def test_a_second_start_must_give_the_same_outputs(layers):
    other = {"y": 2 * ONES["y"]}
    faulty_cache = replace(layers, warnings=(diagnostic("compile-cache-faulty", "It is not safe."),))
    assert checks.second_start_matches(layers, [ONES, ONES], ONES).ok
    assert not checks.second_start_matches(layers, [ONES, ONES], other).ok
    assert not checks.second_start_matches(layers, [ONES, other], ONES).ok
    assert not checks.second_start_matches(faulty_cache, [ONES, ONES], ONES).ok
