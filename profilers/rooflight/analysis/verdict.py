"""What limits a kernel. It is bandwidth-bound only if moving fewer bytes would make it faster.

docs/verdicts.md gives the rules in words.
"""

from collections.abc import Sequence
from dataclasses import replace

from rooflight.analysis.results import Bound, KernelResult, Limits, Verdict
from rooflight.records.ceilings import DRAM
from rooflight.records.experiment import OpExperiment, Timings

BANDWIDTH_RATIO = 2.0  # a kernel within this factor of a plain streaming kernel is bandwidth-bound
SLOW_RATIO = 3.0  # and one that is beyond this factor of every limit, with its bytes from DRAM, is a slow kernel
NEAR_SPEEDUP = 1.5  # between the two, it is bandwidth-bound if nearer data makes it this much faster
STALLED_RATIO = 4.5  # such a kernel is waiting for memory and not for its own code, so it is slow only beyond this
# In a real model a call finds its code and its operands' descriptions out of cache, and allocates its results, so it
# costs more than one in the chain of trivial nodes that measures the dispatch floor.
MIN_CALL_MS = 0.015


def judge(
    limits: Limits, time_ms: float | None, resolved: bool = True, experiment: OpExperiment | None = None
) -> Verdict:
    """Sets a measured time against the limits.

    Without a time there is no verdict, and with too short a one no efficiency.
    """
    # Whatever its dtype's peak may be, a kernel that keeps up with a streaming kernel is bandwidth-bound.
    is_streaming = limits.lacks_peak and resolved and (time_ms or 0) <= BANDWIDTH_RATIO * (limits.memory_ms or 0)
    if not time_ms or not (limits.complete or is_streaming) or not limits.best_ms:
        return Verdict(limits=limits)
    if not resolved:
        return Verdict(_largest_limit(limits), limits=limits)
    verdict = Verdict("compute", limits.best_ms / time_ms, limits)
    if is_near_flop_peak(limits, time_ms):
        return verdict
    if experiment and _is_slow_alone(experiment, limits):
        return replace(verdict, slow_kernel=True, evidence="measured")
    if time_ms > _slow_from_ms(limits, experiment):
        return replace(verdict, slow_kernel=True)
    if experiment and (is_bandwidth := shows_bandwidth_bound(experiment, limits)) is not None:
        return replace(verdict, bound="bandwidth" if is_bandwidth else "compute", evidence="measured")
    return replace(verdict, bound=_modelled_bound(limits, time_ms))


def judge_paced(limits: Limits, time_ms: float | None, resolved: bool, back_to_back: KernelResult) -> Verdict:
    """Gives a paced kernel the verdict that it has back to back.

    After a pause it also waits for cold caches, sleeping threads and idle cores, which is no fault of its code.
    """
    verdict = back_to_back.verdict
    efficiency = limits.best_ms / time_ms if time_ms and resolved and verdict.bound != "unknown" else None
    if time_ms and back_to_back.time_ms == 0 and limits.complete:  # Back to back, it is too short for any verdict.
        verdict = Verdict("overhead")
    return replace(verdict, limits=limits, efficiency=efficiency, back_to_back_ms=back_to_back.time_ms)


def is_near_flop_peak(limits: Limits, time_ms: float) -> bool:
    return _largest_limit(limits) == "compute" and time_ms <= SLOW_RATIO * (limits.compute_ms or 0)


def _slow_from_ms(limits: Limits, experiment: OpExperiment | None) -> float:
    """Gives the time beyond which no limit of the machine explains a kernel.

    If it was not slow alone, it must also take twice as long as it did there, as denormal weights would make it.
    Less than that is drift, and must not change a measured verdict.
    """
    needed_ms = max(limits.dram_ms or 0, limits.memory_ms or 0, limits.compute_ms or 0)
    modelled_ms = SLOW_RATIO * needed_ms + _call_ms(limits)
    return max(modelled_ms, 2 * experiment.cold.op_ms * limits.calls) if experiment else modelled_ms


def shows_bandwidth_bound(experiment: OpExperiment, limits: Limits, slack: float = 1) -> bool | None:
    """Applies the rule to an op that was timed alone. `slack` moves the lines in favour of bandwidth.

    Gives None if its times are lost in the cost of a call.
    """
    timings = deciding_timings(experiment, limits.level)
    ratio = stream_ratio(timings)
    if ratio is None:
        return None
    if is_near_flop_peak(limits, timings.op_ms * limits.calls):
        return False
    if ratio <= BANDWIDTH_RATIO * slack:
        return True
    return not _is_slow_alone(experiment, limits) and near_speedup(experiment, limits.level) * slack >= NEAR_SPEEDUP


def is_far(level: str | None) -> bool:
    return level in (DRAM, None)


def deciding_timings(experiment: OpExperiment, level: str | None) -> Timings:
    """Gives the timings whose data lies where it does in the model."""
    return experiment.cold if is_far(level) else experiment.warm


def stream_ratio(timings: Timings) -> float | None:
    """Gives the op's time over the streaming kernel's, unless they are lost in the cost of a call."""
    op_ms, stream_ms = timings.op_ms, timings.stream_ms
    return op_ms / stream_ms if max(op_ms, stream_ms) > timings.call_ms and min(op_ms, stream_ms) > 0 else None


def near_speedup(experiment: OpExperiment, level: str | None) -> float:
    """Gives the factor by which the op speeds up when its data is as near as it can be made."""
    nearest_ms = min(experiment.warm.op_ms, experiment.near_ms or experiment.warm.op_ms)
    return deciding_timings(experiment, level).op_ms / nearest_ms if nearest_ms > 0 else 1.0


def combine(members: Sequence[tuple[Verdict, float]], time_ms: float | None, resolved: bool) -> Verdict:
    """Gives a group the verdict that holds most of its time. `members` pairs each verdict with its kernel's time."""
    limits = _sum_limits([verdict.limits for verdict, _ in members])
    by_bound: dict[Bound, float] = {}
    for verdict, member_ms in members:
        by_bound[verdict.bound] = by_bound.get(verdict.bound, 0) + member_ms
    unpaced_ms = [verdict.back_to_back_ms for verdict, _ in members if verdict.back_to_back_ms is not None]
    if not time_ms or not any(by_bound.values()):
        return Verdict(limits=limits)
    bound = max(by_bound, key=lambda each: by_bound[each])
    alike = [(verdict, member_ms) for verdict, member_ms in members if verdict.bound == bound]
    slow_ms = sum(member_ms for verdict, member_ms in alike if verdict.slow_kernel)
    measured_ms = sum(member_ms for verdict, member_ms in alike if verdict.evidence == "measured")
    return Verdict(
        bound=bound,
        efficiency=sum(verdict.limits.best_ms for verdict, _ in members) / time_ms if resolved else None,
        limits=limits,
        slow_kernel=2 * slow_ms > by_bound[bound],
        evidence="measured" if 2 * measured_ms > by_bound[bound] else "modelled",
        back_to_back_ms=sum(unpaced_ms) if unpaced_ms else None,
    )


def _modelled_bound(limits: Limits, time_ms: float) -> Bound:
    """Names the limit of a kernel that is not slow. In the undecided range, the nearer side is taken."""
    memory_ms, work_ms = limits.memory_ms or 0, time_ms - (limits.overhead_ms or 0)
    moves_data = _largest_limit(limits) == "bandwidth"
    if moves_data and work_ms <= BANDWIDTH_RATIO * memory_ms:
        return "bandwidth"
    if time_ms <= _call_ms(limits):
        return "overhead"
    return "bandwidth" if moves_data and work_ms <= SLOW_RATIO * memory_ms else "compute"


def _is_slow_alone(experiment: OpExperiment, limits: Limits) -> bool:
    """Whether even warm it takes far longer than streaming its bytes from DRAM, and than its arithmetic."""
    needed_ms = max(
        experiment.cold.stream_ms, experiment.warm.stream_ms, (limits.compute_ms or 0) / (limits.calls or 1)
    )
    op_ms = min(experiment.warm.op_ms, experiment.cold.op_ms)
    # An op that outgrows the caches is far from its data even when warm. Only a slice of it shows what it waits for.
    waits_for_memory = experiment.near_ms is not None and op_ms >= NEAR_SPEEDUP * experiment.near_ms
    return op_ms > (STALLED_RATIO if waits_for_memory else SLOW_RATIO) * needed_ms + MIN_CALL_MS


def _largest_limit(limits: Limits) -> Bound:
    times_ms: dict[Bound, float | None] = {
        "bandwidth": limits.memory_ms,
        "compute": limits.compute_ms,
        "overhead": limits.overhead_ms,
    }
    return max(times_ms, key=lambda bound: times_ms[bound] or 0)


def _call_ms(limits: Limits) -> float:
    """Gives the time that starting a kernel may take."""
    return max(SLOW_RATIO * (limits.overhead_ms or 0), MIN_CALL_MS * limits.calls)


def _sum_limits(members: Sequence[Limits]) -> Limits:
    def total(times_ms: list[float | None]) -> float | None:
        known = [time_ms for time_ms in times_ms if time_ms is not None]
        return sum(known) if known else None

    by_level: dict[str, float] = {}
    for limits in members:
        if limits.level:
            by_level[limits.level] = by_level.get(limits.level, 0) + (limits.bandwidth_ms or 0)
    return Limits(
        bandwidth_ms=total([limits.bandwidth_ms for limits in members]),
        memory_ms=total([limits.memory_ms for limits in members]),
        dram_ms=total([limits.dram_ms for limits in members]),
        compute_ms=total([limits.compute_ms for limits in members]),
        overhead_ms=total([limits.overhead_ms for limits in members]),
        level=max(by_level, key=lambda level: by_level[level], default=None),
        calls=sum(limits.calls for limits in members),
        complete=bool(members),
    )
