"""Threads that spin between paced calls, where a trial found that stopping them costs next to nothing."""

from collections.abc import Iterator

from rooflight import units
from rooflight.analysis.advice.finding import Finding
from rooflight.analysis.results import Analysis
from rooflight.analysis.times import latency_of
from rooflight.records.calls import SettingTrial

_MIN_SAVED_CORES = 0.1
_SAME_CORES = 0.05  # Of the settings that are this near the cheapest, the fastest is advised.
# Spinning buys nothing if a call without it is longer by at most one of these shares.
_SHARE_OF_LATENCY, _SHARE_OF_INTERVAL = 0.1, 0.01


def find(analysis: Analysis) -> Iterator[Finding]:
    run = analysis.run
    if not run.pacing or not run.pacing.trials or not (interval_ms := run.spec.interval_ms):
        return
    own, *others = run.pacing.trials
    allowed_ms = _median_ms(own) + max(_SHARE_OF_LATENCY * _median_ms(own), _SHARE_OF_INTERVAL * interval_ms)
    usable = [
        each
        for each in others
        if _median_ms(each) <= min(allowed_ms, interval_ms) and own.cpu_cores - each.cpu_cores >= _MIN_SAVED_CORES
    ]
    if not usable:
        return
    least_cores = min(each.cpu_cores for each in usable)
    best = min((each for each in usable if each.cpu_cores <= least_cores + _SAME_CORES), key=_median_ms)
    remedy = "Use 1 thread." if best.threads else f"Set the session option {_options(best)}."
    text = (
        f"The runtime's threads spin between calls, which keeps {units.cores(run.pacing.idle_cores)} "
        f"busy. Timed in turn at this pace, a call took {_figures(own)} as it ran, and {_figures(best)} with "
        f"{best.name}. {remedy} The gain is in CPU use."
    )
    saved = own.cpu_cores - best.cpu_cores
    settings = {"threads": best.threads} if best.threads else {"options": run.spec.options | best.options}
    title = "Stop the threads from spinning"
    yield Finding(
        "spinning", title, text, None, None, saved / own.cpu_cores, settings=settings, saving=units.cores(saved)
    )


def _median_ms(trial: SettingTrial) -> float:
    return latency_of(trial.latencies_ms).median or 0


def _figures(trial: SettingTrial) -> str:
    return f"{units.ms(_median_ms(trial))} and {units.cores(trial.cpu_cores)}"


def _options(trial: SettingTrial) -> str:
    return ", ".join(f"{key}={value}" for key, value in trial.options.items())
