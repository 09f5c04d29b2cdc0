"""Measures the ceilings of a request's own provider, device and thread count, or finds them in the cache."""

import dataclasses
import json
import platform
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

import psutil
from msgspec import structs

from rooflight.backends.caveats import EMULATED
from rooflight.backends.context import ExecutionContext
from rooflight.execution import machine
from rooflight.execution.failures import explain
from rooflight.execution.worker.probes import ProbeRun, TimeProbes
from rooflight.execution.worker.target import Target
from rooflight.measure.ceilings import memory, probes
from rooflight.measure.ceilings.cached import Measured, best_rates
from rooflight.measure.ceilings.memory import Trial
from rooflight.models.subgraphs import Subgraph
from rooflight.records.ceilings import Ceilings
from rooflight.records.diagnostics import Diagnostic, diagnostic
from rooflight.records.run import ProviderInfo
from rooflight.store import cache

MEMORY = "memory"  # the ceilings that do not depend on a dtype
_METHOD_VERSION = 5  # raise it when a probe changes, so that older figures are not reused
_PEAK = "peak"
_MIN_PRODUCT_MS = 1.0  # a shorter product cannot fill a device, and its launch is much of its time
_SLOW_SMALL_PRODUCT_MS = 5.0  # a device that takes longer is software, and would spend minutes on larger ones
_LARGE_SIDES = (2048, 4096, 8192)
_DTYPES_WITH_PROBES = {"fp64", "fp16", "bf16", "int8"}


def ceilings_for(
    context: ExecutionContext, provider: ProviderInfo, dtypes: Iterable[str], exceeded: Collection[str] = ()
) -> tuple[Ceilings, list[Diagnostic]]:
    """Gives the ceilings of memory, of fp32 and of `dtypes`, and any warnings about them.

    `exceeded` names those that a model's kernels have beaten: MEMORY, or dtypes.
    """
    target = probe_target(context, "fp32")
    key = conditions_key(context, provider)
    # A GPU in software would take minutes over memory probes that are sized for a real one.
    emulated = not target.on_cpu and not EMULATED.isdisjoint(provider.caveats)
    dtypes = sorted({"fp32"} | set(dtypes) & _DTYPES_WITH_PROBES)
    measures = {MEMORY: partial(_measure_memory, context, emulated)}
    measures |= {dtype: partial(_measure_peak, context, dtype) for dtype in dtypes}
    parts = {name: best_rates(f"{key} {name}", measure, name in exceeded) for name, measure in measures.items()}
    rates = parts[MEMORY].rates
    ceilings = Ceilings(
        levels=memory.levels_of(rates, memory.cache_capacities(target)),
        gflops={dtype: parts[dtype].rates[_PEAK] for dtype in dtypes if parts[dtype].rates},
        dispatch_ms=1 / rates[memory.DISPATCH] if memory.DISPATCH in rates else None,
        conditions=_conditions(provider),
        parallel_from_bytes=memory.parallel_from_bytes(rates),
    )
    warnings = [
        diagnostic(
            "ceiling-unknown", "The {name} ceiling could not be measured. {cause}", name=name, cause=part.failure
        )
        for name, part in parts.items()
        if part.failure
    ]
    if any(part.busy_at for part in parts.values()):
        template = (
            "The ceilings were measured on a busy machine and may be low. `rooflight cache --clear` forgets them."
        )
        warnings.append(diagnostic("ceilings-busy", template))
    return ceilings, warnings


def cached_since(context: ExecutionContext, provider: ProviderInfo) -> float | None:
    """Returns when the oldest of the cached ceilings was measured, or None if none is cached."""
    times = [cache.saved_at("ceilings", key) for key in _all_keys(context, provider)]
    return min(filter(None, times), default=None)


def forget_ceilings(context: ExecutionContext, provider: ProviderInfo) -> None:
    for key in _all_keys(context, provider):
        cache.forget("ceilings", key)


def _all_keys(context: ExecutionContext, provider: ProviderInfo) -> list[str]:
    return [f"{conditions_key(context, provider)} {name}" for name in (MEMORY, "fp32", *_DTYPES_WITH_PROBES)]


def conditions_key(context: ExecutionContext, provider: ProviderInfo) -> str:
    """Gives a cache key that differs wherever a small model's speed could."""
    target = probe_target(context, "fp32")
    return json.dumps(
        [_METHOD_VERSION, platform.node(), psutil.cpu_count(), _conditions(provider), target.name, target.options]
    )


def probe_target(context: ExecutionContext, dtype: str, threads: int | None = None) -> Target:
    """The run's own target may be for its dtype alone. A probe that fell back would measure the wrong device."""
    spec = structs.replace(
        context.spec, dtype=dtype, custom_ops=(), optimization="all", threads=threads or context.spec.threads
    )
    target = context.provider.configure(spec).with_entries(context.provider.no_fallback_entries)
    return dataclasses.replace(target, resident=False)


def _conditions(provider: ProviderInfo) -> str:
    return f"{provider.runtime} on {provider.device or machine.cpu_name()}, {provider.threads or 'default'} threads"


def _measure_memory(context: ExecutionContext, emulated: bool) -> Measured:
    target, one_thread = probe_target(context, "fp32"), probe_target(context, "fp32", threads=1)
    times_ms, measured = _run_trials(context, memory.memory_trials(context.provider, target, one_thread, emulated))
    return dataclasses.replace(measured, rates=memory.rates_of(times_ms))


def _measure_peak(context: ExecutionContext, dtype: str) -> Measured:
    """On a device, the products grow until one takes long enough to show its peak."""
    target, gflops, was_busy = probe_target(context, dtype), list[float](), False
    for products, enough_ms in _product_sizes(dtype, target.on_cpu):
        times_ms, measured = _run_trials(context, [Trial(_PEAK, probe, target, 0.4) for probe in products])
        if not times_ms and not gflops:
            return measured
        gflops += [trial.probe.flops / time_ms / 1e6 for trial, time_ms in times_ms]
        was_busy |= measured.machine_was_busy
        # A larger product that fails, as one may for lack of memory, leaves the figures of the smaller ones.
        if not times_ms or max(times_ms, key=lambda timed: timed[0].probe.flops)[1] >= enough_ms:
            break
    return Measured({_PEAK: max(gflops)}, was_busy)


def _product_sizes(dtype: str, on_cpu: bool) -> Iterator[tuple[list[probes.Probe], float]]:
    """Yields ever larger products, with the time of the largest from which there is no need to go on."""
    if not on_cpu:
        yield probes.products(dtype, small=True), _SLOW_SMALL_PRODUCT_MS
    yield probes.products(dtype), _MIN_PRODUCT_MS
    for side in () if on_cpu else _LARGE_SIDES:
        yield [probes.matrix_product(dtype, side, side, side)], _MIN_PRODUCT_MS


def _run_trials(context: ExecutionContext, trials: Sequence[Trial]) -> tuple[list[tuple[Trial, float]], Measured]:
    """Gives the best time of each probe that ran. It is a failure if none of some condition's probes did."""
    folder = context.new_folder()
    runs = [
        ProbeRun(Subgraph(trial.probe.model, Path(), {}).save(folder, str(index)), trial.target, trial.seconds)
        for index, trial in enumerate(trials)
    ]
    reply = context.executor.with_default_limits().run(TimeProbes(runs), context.target)
    results = list(zip(trials, reply.result, strict=True))
    times_ms = [(trial, result.best_ms) for trial, result in results if result.best_ms]
    measured_conditions = {trial.condition for trial, _ in times_ms}
    failures = (result.failure for trial, result in results if trial.condition not in measured_conditions)
    failure = next(filter(None, failures), None)
    cause = explain("running a probe", failure).diagnostic if failure else None
    return times_ms, Measured({}, reply.machine_was_busy, cause)
