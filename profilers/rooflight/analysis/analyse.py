"""Reads a run from end to end."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import get_args

from msgspec import structs

from rooflight.analysis.attribution import attribute_kernels
from rooflight.analysis.blocks import blocks_of
from rooflight.analysis.costs.context import Context
from rooflight.analysis.costs.cost import Cost
from rooflight.analysis.costs.precision import compute_dtype, conversion_step, stored_dtype
from rooflight.analysis.costs.rules import cost_of
from rooflight.analysis.dtype_truth import dtype_truth
from rooflight.analysis.headline import headline
from rooflight.analysis.levels import Levels, levels_of
from rooflight.analysis.modules import modules_of
from rooflight.analysis.owners import owners_of
from rooflight.analysis.patterns.find import find_patterns
from rooflight.analysis.patterns.match import Match
from rooflight.analysis.results import Analysis, Bound, KernelResult, Verdict
from rooflight.analysis.times import latency_of, time_of
from rooflight.analysis.verdict import Roofs, judged, rate
from rooflight.analysis.warnings import warnings_of
from rooflight.records.run import Run

_MOST_CALLS = 1e12  # a count beyond it is damage, not a measurement


def analyse(stored: Run) -> Analysis:
    run = structs.replace(stored, kernels=attribute_kernels(stored))
    context, roofs = Context(run), Roofs(run.ceilings)
    matches = find_patterns(run.graph)
    owners = owners_of(run.kernels, matches, context)
    results = _results(run, owners, context, roofs)
    counted = [result for result in results if result.counted]
    kernel_ms = _time_ms(counted, lambda _: True)
    latency = latency_of(run.latencies_ms)
    timed = any(result.time_ms is not None for result in counted)

    def share(holds: Callable[[KernelResult], bool]) -> float | None:
        return _time_ms(counted, holds) / kernel_ms if kernel_ms else None

    bound_shares: dict[Bound, float] = dict.fromkeys(get_args(Bound), 0.0)
    for result in counted:
        bound_shares[result.verdict.bound] += result.time_ms / kernel_ms if result.time_ms else 0
    figures = Analysis(
        run=stored,
        latency=latency,
        kernels=results,
        patterns=blocks_of(matches, owners, results, kernel_ms, context),
        kernel_ms=kernel_ms,
        unattributed_ms=latency.median - kernel_ms if timed and latency.median is not None else None,
        bound_shares=bound_shares,
        costed_share=share(lambda result: result.bytes is not None and result.flops is not None),
        traced_share=share(lambda result: bool(result.kernel.source_nodes or result.kernel.added)),
        conversion_ms=_time_ms(counted, lambda result: conversion_step(result.kernel) is not None),
        headline="",
        dtype_truth=None,
        warnings=(),
    )
    truth = dtype_truth(figures) if timed else None
    return replace(figures, headline=headline(figures), dtype_truth=truth, warnings=warnings_of(figures))


def _results(run: Run, owners: Sequence[Match | None], context: Context, roofs: Roofs) -> tuple[KernelResult, ...]:
    costs = [cost_of(kernel, context) for kernel in run.kernels]
    levels = levels_of(run.kernels, costs, run.ceilings, context.outputs)
    modules = modules_of(run.kernels, context)
    timed_alone = (kernel for kernel in run.kernels if kernel.samples_ms and kernel.timing not in ("partition", "host"))
    opened = {name for kernel in timed_alone for name in kernel.partitions}

    def result(index: int, cost: Cost, at: Levels) -> KernelResult:
        kernel, owner = run.kernels[index], owners[index]
        time_ms, spread_ms, unresolved = time_of(kernel)
        dtype = compute_dtype(kernel, cost, context)
        sane = 0 <= kernel.calls < _MOST_CALLS
        nbytes, flops = (None if n is None or not sane else _times(n, kernel.calls) for n in (cost.bytes, cost.flops))
        verdict = Verdict()
        if kernel.timing != "host" and sane:
            traffic = zip(at, cost.traffic, strict=True)
            verdict = judged(roofs.least_times(traffic, cost.flops, dtype, kernel.calls), time_ms, not unresolved)
        rated_ms = None if unresolved or kernel.timing == "host" else time_ms
        return KernelResult(
            index=index,
            kernel=kernel,
            time_ms=time_ms,
            spread_ms=spread_ms,
            unresolved=unresolved,
            compute_dtype=dtype,
            stored_dtype=stored_dtype(kernel),
            cost=cost,
            bytes=nbytes,
            flops=flops,
            gbps=rate(nbytes, rated_ms),
            gflops=rate(flops, rated_ms),
            verdict=verdict,
            levels=at[: len(cost.reads) + len(cost.writes)],
            pattern=owner.kind if owner else None,
            module=modules[index],
            counted=kernel.name not in opened or kernel.partition == kernel.name,
        )

    return tuple(map(result, range(len(costs)), costs, levels))


def _times(amount: int, calls: float) -> int:
    return amount if calls == 1 else round(amount * calls)


def _time_ms(results: Sequence[KernelResult], holds: Callable[[KernelResult], bool]) -> float:
    return sum((result.time_ms for result in results if result.time_ms and holds(result)), 0.0)
