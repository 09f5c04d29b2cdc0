"""Describes how a run's model was called: its pace, its state, and the sizes of its samples."""

from dataclasses import asdict
from typing import Any

from rooflight import units
from rooflight.analysis.results import Analysis
from rooflight.analysis.sizes import ELEMENTS, BySize, SizeResult, by_size
from rooflight.analysis.times import latency_of, overrun_count
from rooflight.records.run import Run

Row = dict[str, str]
TRIALS_TITLE = "Settings that spin less"
HOW_TO_READ_TRIALS = "Threads used the CPU between calls, so these settings were timed in turn, at the same pace."
PACED_VERDICTS = (
    "The calls were paced, but each verdict rests on the kernel's time back to back, so that cold caches and sleeping "
    "threads are not blamed on an op."
)
_MAX_STATES = 3


def cpu_use(run: Run) -> str:
    """Returns "1.02 cores, 1.00 of them between calls"."""
    idle = run.pacing.idle_cores if run.pacing else 0
    return units.cores(run.cpu_cores) + (f", {idle:.2f} of them between calls" if idle >= 0.01 else "")


def pace(analysis: Analysis) -> str:
    run, steady = analysis.run, analysis.back_to_back
    if steady is None:
        return ""
    overruns = f"{overrun_count(run) or 'none'} of {len(run.latencies_ms):,} overran"
    return (
        f"one call every {units.ms(run.spec.interval_ms)}; {overruns}; {units.ms(steady.latency.median)} back to back"
    )


def state(run: Run) -> str:
    pairs = [f"{output} to {name}" for name, output in run.states.items()]
    more = f", and {len(pairs) - _MAX_STATES:,} more" if len(pairs) > _MAX_STATES else ""
    return f"fed back after each call: {', '.join(pairs[:_MAX_STATES])}{more}" if pairs else ""


def trial_rows(run: Run) -> list[Row]:
    return [
        {
            "Setting": trial.name,
            "Latency": units.ms(latency_of(trial.latencies_ms).median),
            "CPU": units.cores(trial.cpu_cores),
            "Calls": f"{len(trial.latencies_ms):,}",
            "Option": ", ".join(f"{key}={value}" for key, value in trial.options.items()),
        }
        for trial in (run.pacing.trials if run.pacing else ())
    ]


def size_label(sizes: BySize, result: SizeResult) -> str:
    if sizes.dimension != ELEMENTS:
        return f"{sizes.dimension}={result.size}"
    return ", ".join(f"{name} {'×'.join(map(str, shape))}" for name, shape in result.timing.shapes.items())


def size_rows(run: Run) -> list[Row]:
    sizes = by_size(run)
    return (
        [
            {
                "Size": size_label(sizes, result),
                "Samples": f"{result.timing.samples:,}",
                "Latency": units.ms(result.latency.median),
                "First call": units.ms(result.timing.first_call_ms),
                "Note": "the session's first call" if result.is_first else "",
            }
            for result in sizes.results
        ]
        if sizes
        else []
    )


def size_summary(run: Run) -> str:
    """Says how the latency grows, and what a size costs when the session has not met it yet."""
    if (sizes := by_size(run)) is None:
        return ""
    smallest, largest, count = sizes.results[0], sizes.results[-1], len(sizes.results)
    timed = f"{count} of the samples' {sizes.distinct:,} sizes" if count < sizes.distinct else f"The {count} sizes"
    text = (
        f"{timed} take from {units.ms(smallest.latency.median)} at {size_label(sizes, smallest)} to "
        f"{units.ms(largest.latency.median)} at {size_label(sizes, largest)}."
    )
    if (extra_ms := sizes.first_call_extra_ms) is None:
        return f"{text} A new size's first call is not clearly slower than its later ones."
    return f"{text} A new size's first call typically takes {units.ms(extra_ms)} longer than its later ones."


def pacing_json(analysis: Analysis) -> dict[str, Any] | None:
    run, steady = analysis.run, analysis.back_to_back
    if run.pacing is None or steady is None:
        return None
    return {
        "interval_ms": run.spec.interval_ms,
        "actual_interval_ms": run.pacing.actual_interval_ms,
        "overruns": overrun_count(run),
        "idle_cores": run.pacing.idle_cores,
        "back_to_back_ms": asdict(steady.latency),
        "trials": [
            {
                "name": trial.name,
                "threads": trial.threads,
                "options": dict(trial.options),
                "latency_ms": asdict(latency_of(trial.latencies_ms)),
                "cpu_cores": trial.cpu_cores,
            }
            for trial in run.pacing.trials
        ],
    }


def sizes_json(run: Run) -> list[dict[str, Any]]:
    sizes = by_size(run)
    return [
        {
            "shapes": {name: list(shape) for name, shape in result.timing.shapes.items()},
            "samples": result.timing.samples,
            "latency_ms": asdict(result.latency),
            "first_call_ms": result.timing.first_call_ms,
            "first_call_extra_ms": result.first_call_extra_ms,
        }
        for result in (sizes.results if sizes else ())
    ]
