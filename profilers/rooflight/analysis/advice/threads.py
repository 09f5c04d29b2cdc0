"""Too few threads for work that would spread, or more threads than cores."""

from collections.abc import Iterator

from rooflight import units
from rooflight.analysis.advice.finding import Finding, finding, time_in_words, time_ms, timed_kernels
from rooflight.analysis.results import Analysis
from rooflight.backends.registry import runs_on_cpu
from rooflight.records.run import Run

_MIN_PARALLEL_MS = 0.05  # a shorter kernel gains less than waking the other threads costs


def find(analysis: Analysis) -> Iterator[Finding]:
    run = analysis.run
    threads, cores = run.spec.threads or run.provider.threads, run.environment.cores if run.environment else None
    if not runs_on_cpu(run.provider.used, run.spec.device) or not threads or not cores or min(threads, cores) < 0:
        return
    results = timed_kernels(analysis)
    if threads < cores:
        # Bandwidth is shared between the cores, so only arithmetic is counted on to scale.
        members = [r for r in results if r.verdict.category == "compute" and (r.time_ms or 0) > _MIN_PARALLEL_MS]
        text = (
            f"The run used {threads} of {cores} cores, and compute-bound kernels take "
            f"{time_in_words(analysis, members)}. The gain assumes that they scale perfectly to {cores} threads."
        )
        gain_ms = time_ms(members) * (1 - threads / cores)
        yield finding(analysis, "threads", "Use more threads", text, gain_ms, members, settings={"threads": cores})
    elif threads > 2 * cores:  # up to two a core may be hardware threads
        members = [result for result in results if 0 < (result.verdict.efficiency or 0) < 1]
        gain_ms = time_ms(members) - sum(result.verdict.limits.best_ms for result in members)
        text = (
            f"{threads} threads compete for {cores} cores, and the kernels take {units.ms(gain_ms)} more than they "
            f"would at their peaks, which is the most that can be gained. Try {cores} threads."
        )
        yield finding(analysis, "threads", "Use fewer threads", text, gain_ms, members, settings={"threads": cores})


def usable_threads(run: Run) -> int:
    """Gives the number of threads that a kernel of this run could keep busy, each on a core of its own."""
    cores = (run.environment and run.environment.cores) or 1
    return min(cores, run.spec.threads or run.provider.threads or cores)
