"""Verdicts in plain words. A verdict is never given without its share of the time."""

import math
import re

from rooflight import units
from rooflight.analysis.groups import group_by
from rooflight.analysis.results import Analysis, Category, Group, KernelResult
from rooflight.records.diagnostics import setting_name

_COLD_RATIO = 1.5  # The two latencies are timed seconds apart, so drift could explain less than this.
_OPENING_WORD = re.compile(r"^(Memory|Compute|Slow|Per-kernel|No|What)\b")  # An op's name keeps its capital.
# For each category: its subject in a sentence, the verb to go with it, and what is said of its kernels' time.
_WORDS: dict[Category, tuple[str, str, str]] = {
    "bandwidth": ("Memory bandwidth", "limits", "is bandwidth-bound"),
    "compute": ("Compute", "limits", "is compute-bound"),
    "slow": ("Slow kernels", "limit", "goes to kernels that run far below every peak of this machine"),
    "overhead": ("Per-kernel overhead", "limits", "is overhead-bound"),
}


def headline(analysis: Analysis) -> str:
    """Says in one sentence what limits the model. For a paced run, a sentence on what a call costs comes first."""
    if steady := analysis.back_to_back:
        limit = _OPENING_WORD.sub(lambda word: word[0].lower(), steady.headline)
        return f"{_cost_of_pacing(analysis, steady)} Back to back, {limit}"
    if not analysis.kernel_ms:
        return "No kernel has a measurable time, so what limits this model is unknown."
    shares = analysis.category_shares
    category = max(shares, key=lambda each: shares[each])
    members = [result.index for result in analysis.kernels if result.verdict.category == category]
    leader = group_by(analysis, "pattern", members)[0]
    if category == "unknown":
        return _why_unknown(analysis, leader)
    subject, verb, predicate = _WORDS[category]
    opening = f"{subject} {verb} this model" if shares[category] >= 0.5 else "No single limit dominates"
    lead = f"led by {leader.name} with {units.percent(leader.share)} of the time"
    return f"{opening}: {units.percent(shares[category])} of kernel time {predicate}, {lead}{_standing(leader)}."


def describe(group: Group) -> str:
    """Says in one sentence what limits a kernel or a group."""
    if group.time_ms is None:
        return f"{group.name} has no measured time of its own."
    taken = f"{group.name} takes {units.ms(group.time_ms)}, {units.percent(group.share)} of kernel time"
    verdict = group.verdict
    if verdict.bound == "unknown":
        return f"{taken}; what limits it is unknown."
    label = "a slow kernel" if verdict.slow_kernel else f"{verdict.bound}-bound"
    if len(group.time_by_category) > 1:
        label = f"mostly {'slow kernels' if verdict.slow_kernel else label}"
    if verdict.back_to_back_ms is not None:
        unpaced = f"takes {units.ms(verdict.back_to_back_ms)}" if verdict.back_to_back_ms else "is too short to time"
        return f"{taken}. Back to back it {unpaced}, and is {label} ({verdict.evidence})."
    return f"{taken}, and is {label} ({verdict.evidence}){_standing(group)}."


def _cost_of_pacing(paced: Analysis, back_to_back: Analysis) -> str:
    run, paced_ms, steady_ms = paced.run, paced.latency.median, back_to_back.latency.median
    interval, cost = (
        units.ms(run.spec.interval_ms),
        f"{units.ms(paced_ms)} a call, with {units.cores(run.cpu_cores)} busy",
    )
    if (paced_ms or 0) > (run.spec.interval_ms or math.inf):
        return f"It cannot keep up with one call every {interval}: it takes {cost}."
    text = f"Called every {interval}, it takes {cost}."
    if paced_ms and steady_ms and paced_ms >= _COLD_RATIO * steady_ms:
        text += (
            f" That is {units.number(paced_ms / steady_ms, 2)} times its {units.ms(steady_ms)} back to back, as after "
            "a pause caches are cold, and threads and cores asleep."
        )
    return text


def _standing(group: Group) -> str:
    """Sets its speed against the limit that it comes nearest to."""
    verdict, limits = group.verdict, group.verdict.limits
    if not verdict.efficiency:
        return ""
    of_peak = units.percent(verdict.efficiency)
    if verdict.bound == "overhead":
        return f", in {units.count(len(group.kernels), 'small kernel')}"
    if verdict.bound == "bandwidth":
        return f", at {units.gbps(group.gbps)} ({of_peak} of the {limits.level} peak)"
    if (limits.compute_ms or 0) >= (limits.bandwidth_ms or 0):
        return f", at {units.number(group.gflops)} GFLOP/s ({of_peak} of peak)"
    times = units.number((group.time_ms or 0) / (limits.memory_ms or 1), 2)
    return f", whose own instructions take {times} times as long as moving its bytes would"


def _why_unknown(analysis: Analysis, leader: Group) -> str:
    slowest = max((analysis.kernels[index] for index in leader.kernels), key=lambda result: result.time_ms or 0)
    if slowest.kernel.timing == "host":
        return (
            "What limits this model is unknown: these times are the host's, spent queueing work or waiting for it, "
            f"and {units.percent(leader.share)} of them fall to {leader.name}."
        )
    if slowest.bytes is None or slowest.flops is None:
        reason = "its bytes or FLOPs are not known"
    else:
        reason = _missing_ceilings(analysis, slowest)
    return f"{leader.name} takes {units.percent(leader.share)} of kernel time; what limits it is unknown, as {reason}."


def _missing_ceilings(analysis: Analysis, result: KernelResult) -> str:
    """Names only the ceilings that the kernel lacks, and how to give them where that is possible."""
    bandwidth, peak, dtype = setting_name("--dram-gbps"), setting_name("--gflops"), result.compute_dtype
    if result.verdict.limits.memory_ms is None:
        if result.flops and result.verdict.limits.compute_ms is None:
            return f"its ceilings are not known (give them with {bandwidth} and {peak})"
        return f"the memory bandwidth is not known (give it with {bandwidth})"
    if dtype == "fp32":
        return f"the fp32 peak is not known (give it with {peak})"
    if dtype == "other" or not analysis.run.imported_from:
        return f"it is slower than its bytes explain, and no peak is known for its dtype ({dtype})"
    return f"the {dtype} peak is not known (add {dtype}=X to {peak})"
