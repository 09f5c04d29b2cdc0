"""Verdicts in plain words. A verdict is never given without its share of the time."""

from rooflight import units
from rooflight.analysis.groups import group_by
from rooflight.analysis.results import ABOVE_ROOF, FAR_BELOW_ROOF, Analysis, Bound, Group

_LIMITS: dict[Bound, str] = {"bandwidth": "memory bandwidth", "compute": "compute", "overhead": "per-kernel overhead"}
_NO_CURE: dict[Bound, str] = {
    "bandwidth": "faster memory alone would not help",
    "compute": "more arithmetic units alone would not help",
    "overhead": "its kernels take longer than starting them explains",
}


def headline(analysis: Analysis) -> str:
    """One sentence on what limits the model."""
    if not analysis.kernel_ms:
        return "No kernel has a measurable time, so what limits this model is unknown."
    shares = analysis.bound_shares
    bound = max(shares, key=shares.__getitem__)
    bounded = [result.index for result in analysis.kernels if result.verdict.bound == bound]
    leader = group_by(analysis, "pattern", bounded)[0]
    if bound == "unknown":
        return _unknown(analysis, leader)
    verb = "limits this model" if shares[bound] >= 0.5 else "is the largest of several limits"
    opening = f"{_LIMITS[bound].capitalize()} {verb}: {units.percent(shares[bound])} of kernel time is {bound}-bound"
    lead = f"led by {leader.name} with {units.percent(leader.share)} of the time"
    return f"{opening}, {lead}{_standing(leader)}."


def describe(group: Group) -> str:
    """One sentence on a kernel or a block."""
    if group.time_ms is None:
        return f"{group.name} has no measured time of its own."
    taken = f"{group.name} takes {units.ms(group.time_ms)}, {units.percent(group.share)} of kernel time"
    if group.verdict.bound == "unknown":
        return f"{taken}; what limits it is unknown."
    return f"{taken}, and is {group.verdict.bound}-bound{_standing(group)}."


def _standing(group: Group) -> str:
    """How near it comes to its roof."""
    verdict = group.verdict
    if verdict.efficiency is None:
        return ""
    reached = units.percent(verdict.efficiency)
    if verdict.bound == "bandwidth":
        text = f", at {units.gbps(group.gbps)} ({reached} of its {verdict.level} roof)"
    elif verdict.bound == "compute":
        text = f", at {units.number(group.gflops)} GFLOP/s ({reached} of its roof)"
    else:
        text = f", in {units.count(len(group.kernels), 'small kernel')}"
    if verdict.efficiency < FAR_BELOW_ROOF:
        return f"{text}; that is far below its roof, so {_NO_CURE[verdict.bound]}"
    return f"{text}; that is above its roof, so treat the roof with care" if verdict.efficiency > ABOVE_ROOF else text


def _unknown(analysis: Analysis, leader: Group) -> str:
    first = max((analysis.kernels[index] for index in leader.kernels), key=lambda result: result.time_ms or 0)
    if first.kernel.timing == "host":
        return (
            "What limits this model is unknown: these times are the host's, spent queueing work or waiting for it, "
            f"and {units.percent(leader.share)} of them fall to {leader.name}."
        )
    if first.bytes is None or first.flops is None:
        reason = "it has no cost"
    else:
        reason = "its ceilings are not known (give them with --dram-gbps and --gflops)"
    return f"{leader.name} takes {units.percent(leader.share)} of kernel time; what limits it is unknown, as {reason}."
