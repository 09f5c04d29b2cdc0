"""Lists, opens and renames the stored results, such as comparisons, sweeps and fixes.

`history.delete` and `history.restore` take their ids too.
"""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TypeAlias

import msgspec
from msgspec.structs import replace

from rooflight.api import result_bodies as bodies
from rooflight.api.runs import OpenedRun
from rooflight.errors import RooflightError
from rooflight.experiments.compare.results import Comparison, Sweep
from rooflight.experiments.confirm.results import Confirmation
from rooflight.experiments.fix.results import FixReport
from rooflight.experiments.generate.results import Generation
from rooflight.experiments.throughput.results import Throughput
from rooflight.records.diagnostics import Diagnostic, diagnostic
from rooflight.records.run import Run
from rooflight.store import history, results
from rooflight.store.results import ResultEntry, StoredResult

Result: TypeAlias = Comparison | Sweep | FixReport | Confirmation | Throughput | Generation

_unstored: dict[str, StoredResult] = {}  # The results for which the disk had no room still open, from here.


@dataclass(frozen=True, eq=False)
class OpenedResult:
    """A stored result, with its own copies of the runs that it was built on."""

    entry: ResultEntry
    body: bodies.Body
    runs: tuple[OpenedRun, ...]  # For a fix, it is the run that it was tried from, if there was one.

    @cached_property
    def value(self) -> Result:
        """The result as the operation returned it. A race is a `Comparison`, and an experiment a `Confirmation`."""
        return self.body.rebuild(self.entry.id, self.runs)

    @property
    def missing(self) -> tuple[Diagnostic, ...]:
        """Says what has gone since: runs that are not in the history, and files that were cleared or moved."""
        return tuple(self._find_missing())

    def _find_missing(self) -> Iterator[Diagnostic]:
        if gone := [opened.run.id for opened in self.runs if not history.contains(opened.run.id)]:
            template = "Not in the history: {runs}. This result keeps its own copy of each run, so it is still whole."
            yield diagnostic("runs-not-in-history", template, runs=", ".join(f"run {run_id}" for run_id in gone))
        models = [opened.run.spec.model for opened in self.runs if not opened.run.imported_from]
        if isinstance(self.body, bodies.FixBody):
            models = [self.body.model_path]
            if not all(Path(file).is_file() for file in self.body.report.files):
                template = "The fixed model is no longer at {path}. Try the fix again to write it anew."
                yield diagnostic("fixed-model-gone", template, path=self.body.report.out)
        elif isinstance(self.body, bodies.ThroughputBody | bodies.GenerationBody):
            models = [variant.spec.model for variant in self.body.rebuild(self.entry.id, ()).variants]
        for model in dict.fromkeys(models):
            if not model.startswith("sample:") and not Path(model).exists():
                template = "The model is no longer at {path}. The figures stand, but it cannot be measured again."
                yield diagnostic("model-gone", template, path=model)


def list_results() -> list[ResultEntry]:
    """Lists the stored results, newest first."""
    return results.entries()


def is_result_id(stored_id: str) -> bool:
    """Tells a result's id from a run's. It does not say whether the result exists."""
    return results.kind_of(stored_id) is not None


def is_stored(result_id: str) -> bool:
    """Tells whether a result is in the history, and not only in this process's memory."""
    return is_result_id(result_id) and os.path.isfile(results.SHELF.path(result_id))  # noqa: PTH113 (Path's can raise)


def open_result(result_id: str) -> OpenedResult:
    """Opens a stored result, and never a path. Recent ones stay in memory.

    Args:
        result_id: The `id` of a result of any kind.

    Returns:
        The result.

    Raises:
        RooflightError: There is no such result, or its file is damaged or from a newer release.
    """
    if result_id in _unstored:
        return _decode(_unstored[result_id])
    entry = results.entry(result_id)
    return _open(results.SHELF.path(result_id), entry.created, entry.label)


def rename(result_id: str, name: str) -> None:
    """Gives a stored result a name."""
    results.rename(result_id, name.strip())


def store(entry: ResultEntry, body: bodies.Body, runs: Sequence[Run]) -> tuple[Diagnostic, ...]:
    """Keeps a new result. If the history cannot be written, it stays in memory, and a warning is returned."""
    stored = StoredResult(replace(entry, run_ids=tuple(run.id for run in runs)), msgspec.json.encode(body), tuple(runs))
    try:
        results.keep(stored)
    except RooflightError as error:
        _unstored[entry.id] = stored
        return (
            diagnostic("not-in-history", "This {kind} is not in the history. {cause}", kind=entry.kind, cause=error),
        )
    _unstored.pop(entry.id, None)
    return ()


@lru_cache(maxsize=6)
def _open(path: Path, created: str, label: str) -> OpenedResult:
    """All three are the cache's key, so a result that was renamed or made anew is read again."""
    return _decode(results.get(path.stem))


def _decode(stored: StoredResult) -> OpenedResult:
    try:
        body = msgspec.json.decode(stored.body, type=bodies.BY_KIND[stored.entry.kind])
    except ValueError as error:
        raise results.damaged(stored.entry.id, error) from error
    return OpenedResult(stored.entry, body, tuple(map(OpenedRun, stored.runs)))
