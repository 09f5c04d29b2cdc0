"""Which streaming probes to run, and how their times become read and write rates for each memory level."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import psutil

from rooflight.backends.provider import Provider
from rooflight.execution import machine
from rooflight.execution.worker.target import Target
from rooflight.measure.ceilings import probes
from rooflight.measure.ceilings.cached import Rates
from rooflight.measure.ceilings.probes import Probe
from rooflight.records.ceilings import DRAM, MemoryLevel

DISPATCH = "dispatch"  # its rate is in nodes a ms; the others' are in GB/s
_ONE_THREAD = " on one thread"
_DISPATCH_NODES = 400
_MIN_DRAM_FOOTPRINT = 256 << 20
_SIZES = [
    128 << power for power in range(10, 16)
]  # at which to look for the size from which an op uses several threads
_MIN_PARALLEL_SPEEDUP = 1.25
_MIN_LEVEL_SPEEDUP = 1.15  # a cache that measures less than this over the next level cannot be told from it


class Trial(NamedTuple):
    condition: str  # a level or a size, perhaps on one thread
    probe: Probe
    target: Target
    seconds: float


def cache_capacities(target: Target) -> dict[str, int]:
    """A device's own caches are not known, so all its traffic is judged as DRAM."""
    return {f"L{each.level}": each.reach_bytes(target.threads) for each in machine.data_caches() if target.on_cpu}


def dram_footprint(largest_cache: int) -> int:
    """Gives the bytes that a probe must touch to miss the caches. Past a GiB, it takes seconds just to fill them."""
    return max(min(12 * largest_cache, 1 << 30), 4 * largest_cache, _MIN_DRAM_FOOTPRINT)


def memory_trials(provider: Provider, target: Target, one_thread: Target, emulated: bool) -> list[Trial]:
    fuses = provider.backend.fuses_elementwise or provider.compiles(target)
    target, one_thread = (
        dataclasses.replace(each.with_entries(provider.no_fusion_entries), optimization="none")
        for each in (target, one_thread)
    )
    op = "Softmax" if fuses else "Neg"
    lengths = _DISPATCH_NODES // 10, _DISPATCH_NODES
    trials = [Trial(DISPATCH, Probe(op, probes.chain(op, length, [1, 2])), target, 0.1) for length in lengths]
    largest_cache = max(cache_capacities(target).values(), default=0)
    dram_bytes = min(dram_footprint(largest_cache), psutil.virtual_memory().available // 4)
    if not target.on_cpu:  # a GPU reaches its bandwidth in any element-wise op, but not in a matrix times a vector
        size = dram_bytes // 4 if emulated else dram_bytes
        return [*trials, Trial(DRAM, probes.copy(size), target, 0.5), Trial(DRAM, probes.add(size), target, 0.5)]

    def streams(size: int) -> list[Probe]:
        length = probes.chain_length(size)
        return [probes.read(size, length), *(make(size, 1 if fuses else length) for make in (probes.copy, probes.add))]

    variants = {"": target}
    if target.threads != 1 and (psutil.cpu_count() or 1) > 1:
        variants[_ONE_THREAD] = one_thread
    for suffix, variant in variants.items():
        for level, capacity in cache_capacities(variant).items():
            # A small op runs on one core, and so within one instance of the nearest cache.
            size = capacity // 4 if level == "L1" else capacity // 2
            trials += [Trial(level + suffix, probe, variant, 0.04) for probe in streams(size)]
        trials += [Trial(DRAM + suffix, probe, variant, 0.1 if suffix else 0.3) for probe in streams(dram_bytes)]
        if len(variants) > 1:
            trials += [Trial(f"{size}{suffix}", streams(size)[2], variant, 0.02) for size in _SIZES]
    return trials


def rates_of(times_ms: Sequence[tuple[Trial, float]]) -> Rates:
    """Gives each probe's own rate, under "condition/probe"."""
    dispatch_ms = 0.0
    if len(chains := [(trial.probe.nodes, ms) for trial, ms in times_ms if trial.condition == DISPATCH]) == 2:
        (short, short_ms), (long, long_ms) = chains
        dispatch_ms = max(0, long_ms - short_ms) / (long - short)
    rates = {DISPATCH: 1 / dispatch_ms} if dispatch_ms else {}
    for (condition, probe, _, _), time_ms in times_ms:
        if condition != DISPATCH:
            # Dispatch is a limit of its own, so it is taken off, unless it is so large a part that little is left.
            stream_ms = max(time_ms - probe.nodes * dispatch_ms, time_ms / 2)
            rates[f"{condition}/{probe.name}"] = (probe.read_bytes + probe.written_bytes) / stream_ms / 1e6
    return rates


def levels_of(rates: Rates, capacities: dict[str, int]) -> tuple[MemoryLevel, ...]:
    """Gives the levels that can be told apart, nearest first. Data that fits a cache fits the farther levels too."""
    levels: list[MemoryLevel] = []
    for name in (DRAM, *reversed(capacities)):
        read_gbps, write_gbps = _read_and_write_gbps(rates, name)
        if not read_gbps or (levels and read_gbps < _MIN_LEVEL_SPEEDUP * levels[0].gbps):
            continue
        # No thread count is slower than one thread, since a streaming kernel could always use just one.
        one_thread = _read_and_write_gbps(rates, name + _ONE_THREAD)
        one_read, one_write = (each and min(each, read_gbps) for each in one_thread)
        levels.insert(0, MemoryLevel(name, read_gbps, capacities.get(name), write_gbps, one_read, one_write))
    return tuple(levels)


def parallel_from_bytes(rates: Rates) -> int | None:
    """Gives the smallest size from which a streaming kernel gains from the run's threads, if it was looked for."""
    pairs = {size: (rates.get(f"{size}/add"), rates.get(f"{size}{_ONE_THREAD}/add")) for size in _SIZES}
    speedups = {size: several / one for size, (several, one) in pairs.items() if several and one}
    parallel = [size for size, speedup in speedups.items() if speedup >= _MIN_PARALLEL_SPEEDUP]
    return min(parallel, default=_SIZES[-1]) if speedups else None


def _read_and_write_gbps(rates: Rates, condition: str) -> tuple[float | None, float | None]:
    """Reading has the best rate of any probe. Writing has the rate that explains the rest of a copy or an Add."""
    read, copy, add = (rates.get(f"{condition}/{name}") for name in ("read", "copy", "add"))
    best = max(filter(None, (read, copy, add)), default=None)
    if not best or not read:  # without a probe that only reads, the two cannot be told apart
        return best, None
    # A copy reads one byte for each that it writes, and an Add two.
    write_rates = [1 / ((reads + 1) / rate - reads / best) for reads, rate in ((1, copy), (2, add)) if rate]
    return best, max(write_rates, default=None)
