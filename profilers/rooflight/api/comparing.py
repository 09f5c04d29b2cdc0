"""Compares runs, or models that are measured now."""

from collections.abc import Sequence

from rooflight.api.runs import OpenedRun
from rooflight.errors import RooflightError
from rooflight.execution.control import Control
from rooflight.experiments.compare.compare import compare_runs
from rooflight.experiments.compare.results import Comparison
from rooflight.experiments.compare.sides import compare_sides
from rooflight.records.run import Run
from rooflight.records.spec import RunSpec


def compare(
    sides: Sequence[str | Run],
    spec: RunSpec,
    control: Control,
    *,
    providers: Sequence[str] = (),
    dtypes: Sequence[str] = (),
) -> Comparison:
    """Compares whatever a user named with the first of them.

    Args:
        sides: Runs, run files and ids of stored runs; or else models, which are measured now.
        spec: The settings with which to measure models. Its own model is ignored.
        control: Hears of progress, and can cancel.
        providers: For models, one for all sides or one for each.
        dtypes: For models, one for all sides or one for each.

    Returns:
        The comparison.

    Raises:
        RooflightError: Runs and models are mixed, or a side cannot be opened or measured.
    """
    return compare_sides(sides, spec, providers, dtypes, control)


def compare_opened(runs: Sequence[OpenedRun]) -> Comparison:
    """Compares runs with the first one, reusing their analyses."""
    return compare_runs([opened.analysis for opened in runs])


def compare_interleaved(specs: Sequence[RunSpec], control: Control) -> Comparison:
    """Profiles and stores each request, then times them all in turns."""
    from rooflight.experiments.compare.ab_benchmark import compare_now  # Only measuring needs ONNX.

    return compare_now(specs, control)


def is_slower_by(comparison: Comparison, percent: float) -> bool:
    """Tells whether any side is more than `percent` slower than the first, after allowing for drift."""
    if any(change.ratio is None for change in comparison.changes):
        raise RooflightError(
            "latency-unknown",
            "{--fail-over} needs each run's latency, and an imported trace has none. Profile the model.",
        )
    return any(change.exceeds(percent) for change in comparison.changes)
