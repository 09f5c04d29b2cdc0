"""From an experiment's times to what it says of a verdict."""

from collections.abc import Sequence

from rooflight import units
from rooflight.analysis.groups import total
from rooflight.analysis.results import KernelResult, Verdict
from rooflight.analysis.verdict import (
    BANDWIDTH_RATIO,
    MIN_CALL_MS,
    NEAR_SPEEDUP,
    deciding_timings,
    is_far,
    near_speedup,
    shows_bandwidth_bound,
    stream_ratio,
)
from rooflight.experiments.confirm.results import Confirmation, Member, Trial
from rooflight.experiments.confirm.subject import Subject
from rooflight.records.experiment import OpExperiment, Timings

IN_CACHE, TOO_LARGE, OUT_OF_CACHE = "in cache", "run repeatedly, but too large for the cache", "out of cache"
_NOISE = 1.15  # two experiments on one op differ by about this factor


def conclude(subject: Subject, experiments: Sequence[OpExperiment], cache_bytes: int | None) -> Confirmation:
    """Each kernel is judged by the profile's own rule, and the subject by those that hold most of its time."""
    pairs = list(zip(subject.members, experiments, strict=True))
    group = total(subject.name, subject.members, 0)
    verdict = group.verdict
    nbytes = sum(member.cost.bytes or 0 for member in subject.members)
    fits = cache_bytes is None or all((member.cost.bytes or 0) <= cache_bytes for member in subject.members)
    warm = _trial(IN_CACHE if fits else TOO_LARGE, [each.warm for each in experiments])
    cold = _trial(OUT_OF_CACHE, [each.cold for each in experiments])
    deciding = cold if is_far(verdict.limits.level) else warm
    members = tuple(_member(member, experiment, group.time_ms) for member, experiment in pairs)
    finding = _is_bandwidth_bound(pairs)
    supports = None if finding is None or verdict.bound == "unknown" else finding == (verdict.bound == "bandwidth")
    too_close = supports is False and _is_bandwidth_bound(pairs, _NOISE) != _is_bandwidth_bound(pairs, 1 / _NOISE)
    supports = None if too_close else supports
    evidence = _evidence(subject.name, nbytes, deciding, members, finding)
    return Confirmation(
        subject=subject.name,
        kernels=tuple(member.index for member in subject.members),
        bytes=nbytes,
        bound=verdict.bound,
        trials=(warm, cold),
        deciding=deciding.condition,
        confirmed=bool(finding),
        supports_verdict=supports,
        text=f"{evidence} {_meaning(verdict, supports, too_close)}".strip(),
        members=members,
    )


def _is_bandwidth_bound(pairs: Sequence[tuple[KernelResult, OpExperiment]], slack: float = 1) -> bool | None:
    times_ms: dict[bool | None, float] = {}
    for result, experiment in pairs:
        found = _judge_member(result, experiment, slack)
        times_ms[found] = times_ms.get(found, 0) + (result.time_ms or 0)
    return max(times_ms, key=lambda found: times_ms[found])


def _judge_member(result: KernelResult, experiment: OpExperiment, slack: float = 1) -> bool | None:
    if result.verdict.bound == "overhead" and experiment.warm.op_ms < MIN_CALL_MS:
        return False  # its work alone is less than a call costs in a model
    return shows_bandwidth_bound(experiment, result.verdict.limits, slack)


def _member(result: KernelResult, experiment: OpExperiment, subject_ms: float | None) -> Member:
    level = result.verdict.limits.level
    return Member(
        kernel=result.kernel.name,
        op=result.kernel.op,
        share=(result.time_ms or 0) / subject_ms if subject_ms else None,
        ratio=stream_ratio(deciding_timings(experiment, level)),
        near_speedup=near_speedup(experiment, level),
        bandwidth_bound=_judge_member(result, experiment),
    )


def _trial(condition: str, timings: Sequence[Timings]) -> Trial:
    summed = Timings(sum(each.op_ms for each in timings), sum(each.stream_ms for each in timings), timings[0].call_ms)
    return Trial(condition, summed.op_ms, summed.stream_ms, summed.call_ms, stream_ratio(summed))


def _evidence(name: str, nbytes: int, trial: Trial, members: Sequence[Member], finding: bool | None) -> str:
    copy = f"a plain copy of its {units.size(nbytes)}"
    if trial.ratio is None:
        return f"Alone, {name} is too short to set against {copy}: a call itself takes {units.ms(trial.call_ms)}."
    opening = f"Bandwidth is {'the' if finding else 'not the'} limit: {trial.condition}, {name}"
    ratio = f"takes {trial.ratio:.2f} times as long as {copy}"
    if len(members) > 1:
        share = sum(member.share or 0 for member in members if member.bandwidth_bound)
        return f"{opening} {ratio}, and kernels with {units.percent(share)} of its time are bandwidth-bound."
    if trial.ratio <= BANDWIDTH_RATIO:
        return (
            f"{opening} {ratio}."
            if finding
            else f"{opening} {ratio}, but its arithmetic or its call takes longer still."
        )
    speedup = members[0].near_speedup
    if speedup < NEAR_SPEEDUP:
        return f"{opening} {ratio}, and nearer data makes it only {speedup:.2f} times as fast."
    if finding:
        return f"{opening} {ratio}, but nearer data makes it {speedup:.2f} times as fast."
    return f"{opening} {ratio}, which is more than even DRAM explains."


def _meaning(verdict: Verdict, supports: bool | None, too_close: bool) -> str:
    name = "slow kernel" if verdict.slow_kernel else f"{verdict.bound}-bound"
    if too_close:
        return f"That is too close to the line to overturn the verdict, {name}."
    if supports is None:
        return ""
    return f"That {'supports' if supports else 'goes against'} the verdict, {name}."
