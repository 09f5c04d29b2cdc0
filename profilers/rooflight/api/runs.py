"""Opens and stores a run."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from rooflight.analysis.advice.finding import Finding
from rooflight.analysis.advice.rules import advise
from rooflight.analysis.analyse import analyse
from rooflight.analysis.groups import Grouping, group_by
from rooflight.analysis.headline import describe
from rooflight.analysis.results import Analysis, Group
from rooflight.api.files import File, SourceFiles
from rooflight.errors import RooflightError
from rooflight.records.run import Run
from rooflight.store import history, runs

RUN_FILE_SUFFIX = runs.SUFFIX
EXPORT_SUFFIXES = (".html", ".md", ".csv", ".json")


@dataclass(frozen=True, eq=False)
class OpenedRun:
    """A run with its analysis, which is worked out once, when it is first needed."""

    run: Run
    other_sources: tuple[Path, ...] = ()  # files that it came from, and that its spec does not name
    failed_to_store: bool = False

    @cached_property
    def analysis(self) -> Analysis:
        return analyse(self.run)

    @cached_property
    def findings(self) -> tuple[Finding, ...]:
        return advise(self.analysis)

    @property
    def sources(self) -> SourceFiles:
        return SourceFiles(self.run.spec, self.other_sources)

    def groups(self, by: Grouping, depth: int | None = None) -> Sequence[Group]:
        """Sums the kernels by op, pattern, module or line, slowest first. `depth` rolls modules up."""
        return group_by(self.analysis, by, depth=depth)


class NotSaved(RooflightError):
    """A run was made, but a file that was asked for could not be written. The run can still be shown."""

    def __init__(self, cause: RooflightError, opened: OpenedRun) -> None:
        super().__init__(cause.diagnostic)
        self.opened = opened


def open_run(id_or_path: File) -> OpenedRun:
    """Opens a run file, or else a stored run. Text from a browser must go to `history.open_stored` instead."""
    run = history.find(os.fspath(id_or_path))
    return OpenedRun(run, SourceFiles(run.spec).including(id_or_path).others)


def store(run: Run, *other_sources: File | None) -> OpenedRun:
    """Keeps a new run in the history. If the disk is full, the run is returned all the same, with a warning."""
    kept = history.try_to_keep(run)
    return OpenedRun(kept, SourceFiles(run.spec).including(*other_sources).others, failed_to_store=kept is not run)


def check_model_unchanged(run: Run) -> None:
    """Checks that a run's model, with its weights files, still has the content that was measured.

    Call it before any action that measures a stored run's model again.

    Raises:
        RooflightError: The model has changed ("model-changed") or no longer opens ("model-gone").
    """
    from rooflight.models.fingerprint import check_unchanged  # It imports ONNX, which opening a run does not need.
    from rooflight.models.samples import find_sample

    if not (run.spec.on and find_sample(run.spec.model)):  # A member builds its own sample.
        check_unchanged(run.spec.model, run.model)


@contextmanager
def saving(opened: OpenedRun) -> Iterator[None]:
    """Turns a failure to write a new run's files into `NotSaved`, so that the measurement is not lost with them."""
    try:
        yield
    except RooflightError as error:
        raise NotSaved(error, opened) from error


def encode_run_file(run: Run) -> bytes:
    """Returns the content of the run's file."""
    return runs.encode(run)


def converted_model_files(run: Run) -> list[Path]:
    """Lists the run's converted model and its weights file. There are none once the cache has dropped them."""
    if run.conversion.path is None or not Path(run.conversion.path).is_file():
        return []
    model = Path(run.conversion.path)
    return sorted(file for file in model.parent.iterdir() if file.name.startswith(model.name))


def describe_group(group: Group) -> str:
    """Says in a sentence what limits a kernel or a group of kernels."""
    return describe(group)
