"""Compares runs, or models that are measured now."""

import dataclasses
import hashlib
from collections.abc import Sequence

import msgspec

from rooflight.api import results
from rooflight.api.result_bodies import ComparisonBody, new_entry
from rooflight.api.runs import OpenedRun, check_model_unchanged
from rooflight.execution.control import Control
from rooflight.experiments.compare.compare import compare_runs
from rooflight.experiments.compare.gate import Limits
from rooflight.experiments.compare.results import Comparison
from rooflight.experiments.compare.sides import compare_sides
from rooflight.records.run import Run
from rooflight.records.spec import RunSpec

__all__ = ["Limits", "compare", "compare_interleaved", "compare_opened", "race_again"]


def compare(
    sides: Sequence[str | Run],
    spec: RunSpec,
    control: Control,
    *,
    providers: Sequence[str] = (),
    dtypes: Sequence[str] = (),
    limits: Limits | None = None,
) -> Comparison:
    """Compares whatever a user named with the first of them.

    Args:
        sides: Runs, run files and ids of stored runs; or else models, which are measured now.
        spec: The settings with which to measure models. Its own model is ignored.
        control: Hears of progress, and can cancel.
        providers: For models, one for all sides or one for each.
        dtypes: For models, one for all sides or one for each.
        limits: The slowdown and the output error that the comparison's `gate` allows.

    Returns:
        The comparison, which is stored. A side that cannot be measured is in its `failures`, if two others remain.

    Raises:
        RooflightError: Runs and models are mixed, or fewer than two sides can be opened or measured.
    """
    return _store(compare_sides(sides, spec, providers, dtypes, limits or Limits(), control))


def compare_opened(runs: Sequence[OpenedRun]) -> Comparison:
    """Compares runs with the first one, reusing their analyses. The same runs give the same stored comparison."""
    return _store(compare_runs([opened.analysis for opened in runs]))


def compare_interleaved(specs: Sequence[RunSpec], control: Control) -> Comparison:
    """Profiles and stores each request, then times them all in turns, and stores the race."""
    from rooflight.experiments.compare.race import compare_now  # Only measuring needs ONNX.

    return _store(compare_now(specs, control, Limits()))


def race_again(runs: Sequence[Run], control: Control) -> Comparison:
    """Races the requests of stored runs, after checking that each one's model is still the same."""
    for run in runs:
        check_model_unchanged(run)
    return compare_interleaved([run.spec for run in runs], control)


def _store(comparison: Comparison) -> Comparison:
    runs = [analysis.run for analysis in comparison.analyses]
    entry = new_entry(
        "race" if comparison.interleaved else "comparison", comparison.headline, comparison.warnings, runs
    )
    if not comparison.interleaved:  # Nothing was measured, so a second look at the same runs is the same result.
        digest = hashlib.sha256(msgspec.json.encode([runs, comparison.gate])).hexdigest()
        entry = msgspec.structs.replace(entry, id=f"comparison-{digest[:12]}")
        if any(stored.id == entry.id and not stored.problem for stored in results.list_results()):
            return dataclasses.replace(comparison, id=entry.id)
    body = ComparisonBody(comparison.changes if comparison.interleaved else (), comparison.failures, comparison.gate)
    warnings = results.store(entry, body, runs)
    return dataclasses.replace(comparison, id=entry.id, warnings=(*comparison.warnings, *warnings))
