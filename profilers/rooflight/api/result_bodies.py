"""What each kind of result stores beside its runs, and how the result is built again from the two.

As with a run, measurements are stored, and whatever can be derived from them is derived on reading.
"""

import dataclasses
import secrets
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import TypeAlias

from msgspec.structs import replace

from rooflight.api.runs import OpenedRun
from rooflight.experiments.compare.compare import compare_runs
from rooflight.experiments.compare.results import Cell, Change, Comparison, FailedSide, Gate, Sweep
from rooflight.experiments.confirm.results import Confirmation
from rooflight.experiments.fix.results import FixReport
from rooflight.experiments.generate.results import Generation
from rooflight.experiments.throughput.results import Throughput
from rooflight.records.base import Record
from rooflight.records.diagnostics import Diagnostic
from rooflight.records.run import ModelInfo, Run
from rooflight.records.serving import Variant
from rooflight.records.spec import RunSpec
from rooflight.reporting import facts
from rooflight.store.results import Kind, ResultEntry


class ComparisonBody(Record, frozen=True):
    raced: tuple[Change, ...] = ()  # of a race; a comparison's changes follow from its runs
    failures: tuple[FailedSide, ...] = ()
    gate: Gate | None = None

    def rebuild(self, result_id: str, runs: Sequence[OpenedRun]) -> Comparison:
        comparison = compare_runs([opened.analysis for opened in runs], self.raced, self.failures)
        return dataclasses.replace(comparison, gate=self.gate, id=result_id)


class StoredCell(Record, frozen=True):
    spec: RunSpec
    name: str
    run: int | None = None  # its place among the result's runs
    error: str | None = None
    resumed: bool = False


class SweepBody(Record, frozen=True):
    cells: tuple[StoredCell, ...]
    skipped: int = 0

    @classmethod
    def of(cls, sweep: Sweep) -> "SweepBody":
        """Its runs are those of the measured cells, in order."""
        places = {cell: place for place, cell in enumerate(cell for cell in sweep.cells if cell.analysis)}
        cells = (StoredCell(cell.spec, cell.name, places.get(cell), cell.error, cell.resumed) for cell in sweep.cells)
        return cls(tuple(cells), sweep.skipped)

    def rebuild(self, result_id: str, runs: Sequence[OpenedRun]) -> Sweep:
        cells = (
            Cell(cell.spec, cell.name, None if cell.run is None else runs[cell.run].analysis, cell.error, cell.resumed)
            for cell in self.cells
        )
        return Sweep(tuple(cells), self.skipped, result_id)


class FixBody(Record, frozen=True):
    report: FixReport
    model: ModelInfo  # the original, as it was when the trial began
    model_path: str
    # The rest is the request.
    only: tuple[str, ...] = ()
    error_budget: float | None = None
    time_budget_s: float | None = None
    keep: tuple[str, ...] = ()
    other_providers: tuple[str, ...] = ()

    def rebuild(self, result_id: str, runs: Sequence[OpenedRun]) -> FixReport:
        return self.report


class ExperimentBody(Record, frozen=True):
    confirmation: Confirmation

    def rebuild(self, result_id: str, runs: Sequence[OpenedRun]) -> Confirmation:
        return self.confirmation


class ThroughputBody(Record, frozen=True):
    throughput: Throughput

    def rebuild(self, result_id: str, runs: Sequence[OpenedRun]) -> Throughput:
        return replace(self.throughput, id=result_id)


class GenerationBody(Record, frozen=True):
    generation: Generation

    def rebuild(self, result_id: str, runs: Sequence[OpenedRun]) -> Generation:
        return replace(self.generation, id=result_id)


Body: TypeAlias = ComparisonBody | SweepBody | FixBody | ExperimentBody | ThroughputBody | GenerationBody
BY_KIND: dict[Kind, type[Body]] = {
    "comparison": ComparisonBody,
    "race": ComparisonBody,
    "sweep": SweepBody,
    "fix": FixBody,
    "experiment": ExperimentBody,
    "throughput": ThroughputBody,
    "generation": GenerationBody,
}


def new_entry(kind: Kind, headline: str, warnings: Sequence[Diagnostic], runs: Sequence[Run]) -> ResultEntry:
    """Describes a new result by its runs, and gives it an id."""
    now = datetime.now(UTC)
    return ResultEntry(
        id=f"{kind}-{now:%Y%m%d-%H%M%S}-{secrets.token_hex(3)}",
        kind=kind,
        created=now.isoformat(timespec="milliseconds"),
        model=_distinct(run.model.name for run in runs),
        provider=_distinct(run.provider.used for run in runs),
        dtype=_distinct(run.spec.dtype for run in runs),
        sizes=tuple(dict.fromkeys(facts.sizes(run.inputs) for run in runs if run.inputs)),
        headline=headline,
        warnings=tuple(warnings),
    )


def new_serving_entry(
    kind: Kind, headline: str, warnings: Sequence[Diagnostic], variants: Sequence[Variant], sizes: str
) -> ResultEntry:
    """Does the same for a result that has no runs."""
    return replace(
        new_entry(kind, headline, warnings, ()),
        model=_distinct(each.model.name for each in variants),
        provider=_distinct(each.provider.used for each in variants),
        dtype=_distinct(each.spec.dtype for each in variants),
        sizes=(sizes,),
    )


def _distinct(names: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(names))
