"""Tests a verdict by experiment, and saves its kernels as a small model for a bug report."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rooflight.analysis.results import Analysis
from rooflight.api import cache, results
from rooflight.api.files import File
from rooflight.api.result_bodies import ExperimentBody, new_entry
from rooflight.api.runs import OpenedRun, check_model_unchanged
from rooflight.errors import RooflightError
from rooflight.execution.control import Control
from rooflight.experiments.confirm import confirm as experiment
from rooflight.experiments.confirm import reproducer, subject
from rooflight.experiments.confirm.results import Confirmation
from rooflight.experiments.lab.refusals import refuse_remote


def select_kernels(analysis: Analysis, kernel: str | None, pattern: str | None) -> tuple[int, ...]:
    """Returns the indices of the kernels with this name, or of this kind of pattern. Exactly one must be given."""
    if kernel is not None and pattern is None:
        return subject.kernel_named(analysis, kernel)
    if pattern is not None and kernel is None:
        return subject.pattern_named(analysis, pattern)
    raise RooflightError(
        "kernel-or-pattern", "Give either {--kernel} or {--pattern}. The run's report lists its kernels and patterns."
    )


def confirm(analysis: Analysis, kernel_indices: Sequence[int], control: Control) -> Confirmation:
    """Replays the kernels alone, beside a plain copy of the same bytes, to see whether bandwidth is their limit.

    The run's model must still be the same. A run from a lab goes back to its member. The experiment is stored.
    """
    run = analysis.run
    if run.spec.on is None:
        found = experiment.confirm(analysis, kernel_indices, control)
    else:
        from rooflight.experiments.lab import remote

        check_model_unchanged(run)
        found = remote.confirm(run, kernel_indices, control)
    entry = new_entry("experiment", found.text, run.warnings, [run])
    found = replace(found, id=entry.id, warnings=tuple(map(str, run.warnings)))
    unstored = results.store(entry, ExperimentBody(found), [run])
    return replace(found, warnings=(*found.warnings, *map(str, unstored)))


def save_reproducer(opened: OpenedRun, kernel_indices: Sequence[int], path: File, control: Control) -> list[Path]:
    """Writes the kernels as a model, with their real inputs beside it. Returns both files."""
    refuse_remote(opened.run.spec, "Saving a reproducer")
    return reproducer.save_reproducer(opened.analysis, kernel_indices, Path(path), control, opened.sources.writer())


def save_reproducer_into_cache(opened: OpenedRun, kernel_indices: Sequence[int], control: Control) -> list[Path]:
    """Does what `save_reproducer` does, but writes into the cache."""
    files, folder = cache.fill_new_folder(
        "reproducers", lambda draft: save_reproducer(opened, kernel_indices, draft / "reproducer.onnx", control)
    )
    return [folder / file.name for file in files]
