"""Reads a run from end to end."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from msgspec import structs

from rooflight.analysis.costs.context import Context
from rooflight.analysis.costs.cost import Cost
from rooflight.analysis.costs.precision import compute_dtype, conversion_step, stored_dtype
from rooflight.analysis.dtype_truth import dtype_truth
from rooflight.analysis.headline import headline
from rooflight.analysis.levels import Levels
from rooflight.analysis.lines import line_to_edit
from rooflight.analysis.padding import unpadded_flops
from rooflight.analysis.pattern_totals import pattern_totals
from rooflight.analysis.results import CATEGORIES, Analysis, KernelResult, Verdict
from rooflight.analysis.roofline import Roofline, Transfer, billions_per_second
from rooflight.analysis.times import latency_of, time_of
from rooflight.analysis.verdict import judge, judge_paced
from rooflight.analysis.warnings import warnings_of
from rooflight.analysis.workload import Workload, workload_of
from rooflight.records.calls import KernelSamples, Pacing
from rooflight.records.kernel import Kernel
from rooflight.records.run import Run

_MAX_CALLS = 1e12  # a count beyond it is damage, not a measurement


def analyse(stored: Run) -> Analysis:
    workload = workload_of(stored)
    back_to_back = _analyse_back_to_back(stored, stored.pacing, workload) if stored.pacing else None
    return _analyse(stored, workload, back_to_back)


def _analyse_back_to_back(paced: Run, pacing: Pacing, workload: Workload) -> Analysis:
    """Reads a paced run as if it had made no pauses. Its kernels keep their places, so an index serves both."""

    def retimed(kernel: Kernel) -> Kernel:
        samples = pacing.back_to_back_kernels.get(kernel.name, KernelSamples(()))
        return structs.replace(kernel, samples_ms=samples.samples_ms, tracer_ms=samples.tracer_ms)

    kernels = tuple(map(retimed, paced.kernels))
    run = structs.replace(paced, kernels=kernels, latencies_ms=pacing.back_to_back_ms, cpu_cores=None, pacing=None)
    return _analyse(run, replace(workload, kernels=tuple(map(retimed, workload.kernels))), None)


def _analyse(stored: Run, workload: Workload, back_to_back: Analysis | None) -> Analysis:
    run = structs.replace(stored, kernels=workload.kernels)
    context = Context(run)
    results = _kernel_results(run, workload, context, back_to_back)
    counted = [result for result in results if result.counted]
    kernel_ms = _time_ms(counted, lambda _: True)
    latency = latency_of(run.latencies_ms)
    timed = any(result.time_ms is not None for result in counted)

    def share(applies: Callable[[KernelResult], bool]) -> float | None:
        return _time_ms(counted, applies) / kernel_ms if kernel_ms else None

    category_shares = dict.fromkeys(CATEGORIES, 0.0)
    for result in counted:
        category_shares[result.verdict.category] += result.time_ms / kernel_ms if result.time_ms else 0
    figures = Analysis(
        run=stored,
        latency=latency,
        kernels=results,
        patterns=pattern_totals(workload.matches, workload.patterns, results, kernel_ms, context),
        outputs=tuple(map(context.tensor, run.graph.outputs)),
        kernel_ms=kernel_ms,
        unattributed_ms=latency.median - kernel_ms if timed and latency.median is not None else None,
        category_shares=category_shares,
        costed_share=share(lambda result: result.bytes is not None and result.flops is not None),
        traced_share=share(lambda result: bool(result.kernel.source_nodes or result.kernel.added)),
        conversion_ms=_time_ms(counted, lambda result: conversion_step(result.kernel) is not None),
        headline="",
        dtype_truth=None,
        warnings=(),
        back_to_back=back_to_back,
    )
    truth = dtype_truth(figures) if timed else None
    return replace(figures, headline=headline(figures), dtype_truth=truth, warnings=warnings_of(figures))


def _kernel_results(
    run: Run, workload: Workload, context: Context, back_to_back: Analysis | None
) -> tuple[KernelResult, ...]:
    roofline = Roofline(run.ceilings)
    experiments = {name: experiment for experiment in run.experiments for name in experiment.kernels}
    timed_alone = (kernel for kernel in run.kernels if kernel.samples_ms and kernel.timing not in ("partition", "host"))
    opened_partitions = {name for kernel in timed_alone for name in kernel.partitions}

    def result(index: int, cost: Cost, operand_levels: Levels) -> KernelResult:
        kernel, pattern, origin = run.kernels[index], workload.patterns[index], workload.origins[index]
        time_ms, spread_ms, unresolved = time_of(kernel)
        dtype = compute_dtype(kernel, cost, context)
        flops_per_call = unpadded_flops(kernel, cost, context)
        experiment = experiments.get(kernel.name)
        verdict = Verdict()
        if kernel.timing != "host" and 0 <= kernel.calls < _MAX_CALLS:
            limits = roofline.limits(_transfers(cost, operand_levels), flops_per_call, dtype, kernel.calls)
            if back_to_back:
                verdict = judge_paced(limits, time_ms, not unresolved, back_to_back.kernels[index])
            else:
                verdict = judge(limits, time_ms, not unresolved, experiment)
        nbytes, flops = _per_inference(cost.bytes, kernel.calls), _per_inference(flops_per_call, kernel.calls)
        work_ms = None if unresolved or kernel.timing == "host" else time_ms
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
            executed_flops=_per_inference(cost.flops, kernel.calls),
            gbps=billions_per_second(nbytes, work_ms),
            gflops=billions_per_second(flops, work_ms),
            verdict=verdict,
            levels=operand_levels[: len(cost.reads) + len(cost.writes)],
            pattern=pattern.kind if pattern else None,
            module=origin.module,
            module_class=origin.module_class,
            source=line_to_edit(origin.stack),
            stack=origin.stack,
            label=workload.labels[index],
            counted=kernel.name not in opened_partitions or kernel.partition == kernel.name,
            experiment=experiment,
        )

    return tuple(map(result, range(len(run.kernels)), workload.costs, workload.levels))


def _transfers(cost: Cost, levels: Levels) -> list[Transfer]:
    written = range(len(cost.reads), len(cost.reads) + len(cost.writes))
    return [Transfer(nbytes, levels[position], position in written) for position, nbytes in enumerate(cost.traffic)]


def _per_inference(amount: int | None, calls: float) -> int | None:
    if amount is None or not 0 <= calls < _MAX_CALLS:
        return None
    return amount if calls == 1 else round(amount * calls)


def _time_ms(results: Sequence[KernelResult], applies: Callable[[KernelResult], bool]) -> float:
    return sum((result.time_ms for result in results if result.time_ms and applies(result)), 0.0)
