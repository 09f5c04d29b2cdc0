"""Too few threads for work that would spread, or more threads than cores."""

from collections.abc import Iterator

from rooflight import units
from rooflight.analysis.advice.finding import Finding, block, cost_in_words, finding, measured
from rooflight.analysis.results import Analysis
from rooflight.analysis.verdict import roof_ms
from rooflight.backends.registry import runs_on_cpu

_WORTH_SPREADING_MS = 0.05  # a shorter kernel gains less than waking the other threads costs


def find(analysis: Analysis) -> Iterator[Finding]:
    run = analysis.run
    threads, cores = run.spec.threads or run.provider.threads, run.environment.cores if run.environment else None
    on_cpu = runs_on_cpu(run.provider.used, run.spec.device)
    if not on_cpu or not threads or not cores or threads == cores or min(threads, cores) < 0:
        return
    results = measured(analysis)
    if threads < cores:
        # Bandwidth is shared between the cores, so only arithmetic is counted on to scale.
        wide = [r for r in results if r.verdict.bound == "compute" and (r.time_ms or 0) > _WORTH_SPREADING_MS]
        total = block(analysis, wide)
        text = (
            f"The run used {threads} of {cores} cores, and compute-bound kernels take {cost_in_words(total)}. "
            f"The gain assumes that they spread perfectly over --threads {cores}."
        )
        gain_ms = (total.time_ms or 0) * (1 - threads / cores)
        yield finding(analysis, "threads", "Use more threads", text, gain_ms, total.kernels)
    elif threads > 2 * cores:  # up to two a core may be hardware threads
        slow = [result for result in results if result.verdict.efficiency is not None and result.verdict.efficiency < 1]
        over_ms = sum((result.time_ms or 0) - roof_ms(result.verdict) for result in slow)
        text = (
            f"{threads} threads compete for {cores} cores, and the kernels take {units.ms(over_ms)} more than their "
            f"roofs allow, which is the most that can be gained. Try --threads {cores}."
        )
        yield finding(analysis, "threads", "Use fewer threads", text, over_ms, (r.index for r in slow))
