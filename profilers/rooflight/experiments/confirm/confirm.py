"""Tests a verdict: the op is replayed alone beside a plain copy of the same bytes, in cache and out of it."""

import statistics
from collections.abc import Sequence
from dataclasses import replace

from rooflight import units
from rooflight.analysis.groups import total
from rooflight.analysis.results import Analysis, Verdict
from rooflight.backends.context import ExecutionContext
from rooflight.errors import RooflightError
from rooflight.execution import machine
from rooflight.execution.control import Control
from rooflight.execution.failures import explain
from rooflight.execution.lock import exclusive
from rooflight.execution.worker.side_by_side import GroupTimes, TimeSideBySide
from rooflight.execution.worker.target import Target
from rooflight.experiments.confirm.isolate import as_executed, as_written, reopened
from rooflight.experiments.confirm.results import MOST_RATIO, Confirmation, Trial
from rooflight.experiments.confirm.subject import Subject, one_instance
from rooflight.models import subgraphs
from rooflight.models.subgraphs import Subgraph
from rooflight.records.ceilings import DRAM

IN_CACHE, TOO_LARGE, OUT_OF_CACHE = "in cache", "run repeatedly, but too large for the cache", "out of cache"
_SAMPLING_S = 2.0
_DEVICE_SWEEP_BYTES = 256 << 20  # a device's caches are not known; the largest hold about 100 MB
_ROW = 1024


def confirm(analysis: Analysis, kernel_indices: Sequence[int], control: Control) -> Confirmation:
    subject = one_instance(analysis, kernel_indices)
    kernels = [member.kernel for member in subject.members]
    nbytes = _bytes(subject)
    with reopened(analysis.run, control) as (prepared, context), exclusive(control):
        if subgraph := as_executed(prepared, context, kernels):
            target = context.verbatim_target()
        elif subgraph := as_written(prepared, context, kernels):
            target = replace(
                context.unfused_target(), resident=False
            )  # left to optimise, so that it makes the same kernels
        else:
            raise RooflightError(
                f"{subject.name} was added by the runtime, and cannot run alone. Choose another kernel."
            )
        times = _race(context, target, subgraphs.with_fixed_steering(subgraph), nbytes)
    warm = IN_CACHE if nbytes <= (_cache_bytes(target) or nbytes) else TOO_LARGE
    trials = (trial_of(warm, times.warm_ms), trial_of(OUT_OF_CACHE, times.cold_ms))
    return conclude(subject, nbytes, total(subject.name, subject.members, analysis.kernel_ms).verdict, trials)


def trial_of(condition: str, times_ms: dict[str, list[float]]) -> Trial:
    """From the times of "op", of "call", which does nothing, and of one or more ways to copy, whose best counts."""
    medians_ms = {name: statistics.median(samples) for name, samples in times_ms.items()}
    call_ms = medians_ms.pop("call")
    op_ms, copy_ms = medians_ms.pop("op") - call_ms, min(medians_ms.values()) - call_ms
    resolved = max(op_ms, copy_ms) > call_ms and min(op_ms, copy_ms) > 0
    return Trial(condition, op_ms, copy_ms, call_ms, op_ms / copy_ms if resolved else None)


def conclude(subject: Subject, nbytes: int, verdict: Verdict, trials: tuple[Trial, Trial]) -> Confirmation:
    """The trial that decides is the one whose data lies where it does in the model."""
    trial = trials[verdict.limits.level in (DRAM, None)]
    confirmed = trial.ratio is not None and trial.ratio <= MOST_RATIO
    tiny = trial.op_ms <= trial.call_ms
    supports = _supports(verdict, confirmed, tiny)
    indices = tuple(member.index for member in subject.members)
    text = f"{_finding(subject, nbytes, trial, confirmed)} {_meaning(verdict, confirmed, tiny)}".strip()
    return Confirmation(
        subject.name, indices, nbytes, verdict.bound, trials, trial.condition, confirmed, supports, text
    )


def _supports(verdict: Verdict, confirmed: bool, tiny: bool) -> bool | None:
    if verdict.bound == "unknown" or (tiny and not confirmed and verdict.bound != "overhead"):
        return None
    return confirmed == (verdict.bound == "bandwidth")


def _finding(subject: Subject, nbytes: int, trial: Trial, confirmed: bool) -> str:
    opening = f"Bandwidth is {'' if confirmed else 'not '}confirmed as the limit: {trial.condition}, {subject.name}"
    copy = f"a plain copy of its {units.size(nbytes)}"
    if trial.ratio is None:
        return f"{opening} cannot be set against {copy}, as one is lost in the {units.ms(trial.call_ms)} of a call."
    return f"{opening} takes {trial.ratio:.2f} times as long as {copy} (the limit is {MOST_RATIO})."


def _meaning(verdict: Verdict, confirmed: bool, tiny: bool) -> str:
    if verdict.bound == "unknown":
        return ""
    if confirmed:
        return (
            "That supports the verdict."
            if verdict.bound == "bandwidth"
            else f"That goes against the verdict, {verdict.bound}."
        )
    if tiny and verdict.bound != "overhead":
        return "Alone, it is too short to tell what limits it."
    if verdict.bound == "bandwidth":
        return "Its intensity is low, but its arithmetic or its kernel holds it back: faster memory would not help."
    return f"That fits the verdict, {verdict.bound}."


def _bytes(subject: Subject) -> int:
    each = [member.cost.bytes for member in subject.members]
    if None in each or not any(each):
        why = "moves no data" if None not in each else "moves an unknown number of bytes"
        raise RooflightError(f"{subject.name} {why}, so there is no copy to set beside it. Choose another kernel.")
    return sum(filter(None, each))


def _race(context: ExecutionContext, target: Target, subgraph: Subgraph, nbytes: int) -> GroupTimes:
    folder = context.new_folder()
    # Identity is a memcpy on one thread, and elsewhere no work at all. Neg is the lightest op that uses every thread.
    copies = {op: _copy(op, nbytes) for op in ("Neg", *["Identity"] * context.provider.is_fallback)}
    group = {
        name: each.save(folder, name) for name, each in {"op": subgraph, "call": subgraphs.trivial(), **copies}.items()
    }
    evictor = _copy("Neg", 4 * _cache_bytes(target) or _DEVICE_SWEEP_BYTES).save(folder, "evictor")
    times = context.run(TimeSideBySide("Timing it beside a plain copy", target, [group], _SAMPLING_S, evictor)).result[
        0
    ]
    if times.failures:
        name, failure = next(iter(times.failures.items()))
        what = "The kernel could not run alone" if name == "op" else "A plain copy could not run on this provider"
        raise RooflightError(f"{what}. {explain('replaying it', failure)}")
    return times


def _cache_bytes(target: Target) -> int:
    """Of every level together, or 0 if they are not known."""
    return sum(cache.reach_bytes(None) for cache in machine.data_caches() if target.on_cpu)


def _copy(op: str, nbytes: int) -> Subgraph:
    """It reads half of these bytes and writes the other half."""
    count = max(1, nbytes // 8)
    return subgraphs.single(op, "float32", [count // _ROW, _ROW] if count > 100 * _ROW else [count])
