"""Measures every combination of providers, dtypes, sizes and thread counts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from rooflight.api import results
from rooflight.api.result_bodies import SweepBody, new_entry
from rooflight.execution.control import Control
from rooflight.experiments import sweep as experiment
from rooflight.experiments.compare.results import Sweep
from rooflight.measure.accuracy.results import MetricFunction
from rooflight.records.spec import RunSpec
from rooflight.reporting.cells import headline


def sweep(
    spec: RunSpec,
    control: Control,
    *,
    providers: Sequence[str] = (),
    dtypes: Sequence[str] = (),
    dims: Mapping[str, Sequence[int]] | None = None,
    threads: Sequence[int] = (),
    tokens: Sequence[int] = (),
    fresh: bool = False,
    metric_function: MetricFunction | None = None,
) -> Sweep:
    """Measures and stores a run for each combination. An empty list leaves that setting as it is in `spec`.

    Args:
        spec: The model, and the settings that all cells share.
        control: Hears of progress. If it cancels, the finished cells are stored and returned.
        providers: The providers' names.
        dtypes: The dtypes' names.
        dims: The sizes of each dynamic dimension.
        threads: The thread counts.
        tokens: A decoder's token counts.
        fresh: Whether to measure again the cells that an earlier sweep finished.
        metric_function: The caller's own measure of the output error, in place of the request's metric.

    Returns:
        The sweep, which is stored. A cell that could not be measured holds its error, and `skipped` counts those that
        a cancellation cut off.

    Raises:
        RooflightError: The model does not open, a setting is not valid, or there are too many cells.
        Cancelled: It was cancelled before any cell was measured.
    """
    axes = experiment.Axes(providers, dtypes, dims or {}, threads, tokens)
    result = experiment.sweep(spec, axes, control, fresh, metric_function)
    runs = [cell.analysis.run for cell in result.cells if cell.analysis]
    entry = new_entry("sweep", headline(result), result.warnings, runs)
    entry = structs.replace(entry, model=entry.model or Path(spec.model).name)
    return replace(result, id=entry.id, own_warnings=results.store(entry, SweepBody.of(result), runs))
