"""Times the probes on the workload's own provider, device and thread count."""

import dataclasses
import json
import platform
from collections.abc import Collection, Iterable
from functools import partial
from pathlib import Path

import psutil
from msgspec import structs

from rooflight.backends.caveats import EMULATED
from rooflight.backends.context import ExecutionContext
from rooflight.execution import machine
from rooflight.execution.worker.probes import ProbeRun, TimeProbes
from rooflight.execution.worker.target import Target
from rooflight.measure.ceilings import probes
from rooflight.measure.ceilings.best import Rates, best_rates
from rooflight.measure.ceilings.probes import Probe
from rooflight.models.subgraphs import Subgraph
from rooflight.records.ceilings import DRAM, Ceilings, MemoryLevel
from rooflight.records.diagnostics import Diagnostic, diagnostic
from rooflight.records.run import ProviderInfo

MEMORY = "memory"  # the ceilings that do not depend on a dtype
_METHOD = 3  # raise it when a probe changes, so that older figures are not reused
_DISPATCH_NODES = 400
_DISPATCH, _PEAK = "dispatch", "peak"
_Trials = dict[str, list[tuple[Probe, Target]]]  # by the figure that they measure
_Times = dict[str, list[tuple[Probe, float]]]  # in ms, of the probes that worked


def ceilings_for(
    context: ExecutionContext, provider: ProviderInfo, computed: Iterable[str], outrun: Collection[str] = ()
) -> tuple[Ceilings, list[Diagnostic]]:
    """The ceilings for fp32 and the other dtypes that were `computed` in, and any warnings about them.

    `outrun` names those that a model's kernels have beaten: MEMORY, or dtypes.
    """
    target = _computing(context, "fp32")
    conditions = (
        f"{provider.runtime} on {provider.device or machine.cpu_name()}, {provider.threads or 'default'} threads"
    )
    key = json.dumps([_METHOD, platform.node(), psutil.cpu_count(), conditions, target.name, target.options])
    # A GPU in software would take minutes over probes that are sized for a real one.
    emulated = not target.on_cpu and not EMULATED.isdisjoint(provider.caveats)

    def measure(part: str) -> tuple[Rates, bool]:
        if part == MEMORY:
            times, busy = _time(context, _memory_trials(context, target, emulated))
            return _memory(times, target), busy
        times, busy = _time(context, {_PEAK: [(p, _computing(context, part)) for p in probes.products(part, emulated)]})
        rates = [probe.work / ms / 1e6 for probe, ms in times[_PEAK]]
        return {_PEAK: max(rates)} if rates else {}, busy

    dtypes = sorted({"fp32"} | set(computed) & {"fp64", "fp16", "bf16", "int8"})
    parts = {part: best_rates(f"{key} {part}", partial(measure, part), part in outrun) for part in (MEMORY, *dtypes)}
    memory, capacities = parts[MEMORY].rates, {**_caches(target), DRAM: None}
    ceilings = Ceilings(
        tuple(MemoryLevel(name, memory[name], size) for name, size in capacities.items() if name in memory),
        {dtype: parts[dtype].rates[_PEAK] for dtype in dtypes if parts[dtype].rates},
        1 / memory[_DISPATCH] if _DISPATCH in memory else None,
        conditions=conditions,
    )
    warnings = [
        diagnostic("ceiling-unknown", "A ceiling is unknown: {cause}", cause=part.error)
        for part in parts.values()
        if part.error
    ]
    if any(part.busy_at for part in parts.values()):
        warnings.append(
            diagnostic(
                "ceilings-busy",
                "The ceilings were measured on a busy machine and may be low. `rooflight cache --clear` forgets them.",
            )
        )
    return ceilings, warnings


def _time(context: ExecutionContext, trials: _Trials) -> tuple[_Times, bool]:
    folder = context.new_folder()
    flat = [(figure, probe, target) for figure, each in trials.items() for probe, target in each]
    runs = [
        ProbeRun(
            Subgraph(probe.model, Path(), {}).save(folder, str(index)), target, 0.5 if figure in (DRAM, _PEAK) else 0.1
        )
        for index, (figure, probe, target) in enumerate(flat)
    ]
    reply = context.executor.with_default_limits().run(TimeProbes(runs), context.target)
    times: _Times = {figure: [] for figure in trials}
    for (figure, probe, _), result in zip(flat, reply.result, strict=True):
        if result.best_ms:
            times[figure].append((probe, result.best_ms))
    return times, reply.machine_was_busy


def _caches(target: Target) -> dict[str, int]:
    """The capacity of each level. A device's own caches are not known, so all its traffic is judged as DRAM."""
    return {f"L{each.level}": each.reach_bytes(target.threads) for each in machine.data_caches() if target.on_cpu}


def _memory_trials(context: ExecutionContext, target: Target, emulated: bool) -> _Trials:
    fuses = context.provider.backend.fuses_elementwise or context.provider.compiles(target)
    plain = dataclasses.replace(target.with_entries(context.provider.no_fusion_entries), optimization="none")
    caches = _caches(target)
    # A small op runs on one core, and so within one instance of the nearest cache.
    footprints = {name: size // 4 if name == "L1" else size // 2 for name, size in caches.items()}
    footprints[DRAM] = min(max(12 * max(caches.values(), default=0), 256 << 20), psutil.virtual_memory().available // 4)
    streams = {name: probes.streams(size, fuses) for name, size in footprints.items()}
    if not target.on_cpu:
        streams = {DRAM: probes.device_streams(footprints[DRAM] // (4 if emulated else 1))}
    op = "Softmax" if fuses else "Neg"
    chains = [Probe(op, probes.chain(op, length, [1, 2]), 0) for length in (_DISPATCH_NODES // 10, _DISPATCH_NODES)]
    return {name: [(probe, plain) for probe in each] for name, each in {_DISPATCH: chains, **streams}.items()}


def _memory(times: _Times, target: Target) -> Rates:
    """GB/s for each level, and the nodes that are dispatched in a ms."""
    dispatch_ms = 0.0
    if len(times[_DISPATCH]) == 2:
        (short, short_ms), (long, long_ms) = times[_DISPATCH]
        dispatch_ms = (long_ms - short_ms) / (long.nodes - short.nodes) if long_ms > short_ms else 0
    levels: Rates = {}
    for name in reversed([*_caches(target), DRAM]):
        # Dispatch is a limit of its own, so it is taken off, unless it is so large a part that little is left.
        if rates := [p.work / max(ms - p.nodes * dispatch_ms, ms / 2) / 1e6 for p, ms in times[name]]:
            levels[name] = max([*rates, *levels.values()])  # data that fits a nearer level fits the farther ones too
    return levels | ({_DISPATCH: 1 / dispatch_ms} if dispatch_ms else {})


def _computing(context: ExecutionContext, dtype: str) -> Target:
    """The run's own target may be for its dtype alone. A probe that fell back would measure the wrong device."""
    target = context.provider.configure(structs.replace(context.spec, dtype=dtype, custom_ops=(), optimization="all"))
    return dataclasses.replace(target.with_entries(context.provider.no_fallback_entries), resident=False)
