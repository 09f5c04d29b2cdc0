"""Measures the output error of a run, on held-out samples, against the model as given."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from rooflight import units
from rooflight.backends.context import ExecutionContext
from rooflight.measure.accuracy.cases import Cases
from rooflight.measure.accuracy.notes import first_few, sample_notes
from rooflight.measure.accuracy.reference import Reference, as_given
from rooflight.measure.accuracy.results import (
    CaseResult,
    Metric,
    finite_or_none,
    metric_name,
    pool_by_output,
    pooled_error,
    top1_agreement,
)
from rooflight.models.outputs import summarise_differences
from rooflight.models.prepared import PreparedModel
from rooflight.records.diagnostics import setting_name
from rooflight.records.run import Accuracy

REFERENCE_SECONDS = 5.0  # After this long, the model as given starts no further sample if it has done two.


class RunAccuracy:
    """Holds the outputs of the model as given. Making it raises `InputsRejected` if the timed inputs do not run."""

    def __init__(self, original: PreparedModel, context: ExecutionContext, metric: Metric) -> None:
        self._original, self._context, self._metric = original, context, metric
        self._cases = Cases(original, context)
        self._reference = as_given(context, self._run_original)

    def _run_original(self, context: ExecutionContext) -> Reference:
        reference = Reference(self._original, context, self._metric)
        reference.begin(self._cases.held_out, REFERENCE_SECONDS)
        return reference

    def measure(self, model: PreparedModel) -> Accuracy:
        """Runs a model, which may be the original itself, on the request's provider."""
        reference, cases = self._reference, self._cases
        if reference is None:
            return Accuracy(note="Not comparable: the model as given does not run here.")
        used = reference.finished(cases.held_out) or [cases.timed]
        (results,) = reference.compare([model.path], used, self._context.target)
        if all(result.failure for result in results) and used != [cases.timed]:  # It may take only the timed shapes.
            used = [cases.timed]
            (results,) = reference.compare([model.path], used, self._context.target)
        notes = [*_failure_notes(results), *map(str, sample_notes(cases, reference, used))]
        if not cases.are_real:
            notes.append(f"For the error on real data, give a folder of samples in {setting_name('--inputs')}.")
        results = [result for result in results if not result.failure]
        if not results:
            return Accuracy(note=" ".join(notes))
        differences = pool_by_output(results)
        summary, error = summarise_differences(differences), self._error(results)
        by_sample = [(each, result.name) for result in results if (each := self._error([result])) is not None]
        worst_error, worst_sample = max(by_sample) if by_sample and error is not None else (None, None)
        return replace(
            summary,
            note=" ".join(filter(None, (summary.note, *notes))),
            metric=metric_name(self._metric),
            error=error,
            worst_error=worst_error,
            worst_sample=worst_sample,
            top1=None if summary.non_finite else top1_agreement(differences),
            samples=len(results),
            from_real_data=cases.are_real,
        )

    def _error(self, results: Sequence[CaseResult]) -> float | None:
        if self._metric == "l2":  # A run's relative L2 is that of its floats. Its note counts the labels that changed.
            return summarise_differences(pool_by_output(results)).relative_l2
        return finite_or_none(pooled_error(results, self._metric))


def _failure_notes(results: Sequence[CaseResult]) -> Iterator[str]:
    if failed := [result for result in results if result.failure]:
        yield (
            f"It does not run on {units.count(len(failed), 'sample')} that the model as given runs on "
            f"({first_few([result.name for result in failed])}). The runtime said: {failed[0].failure}"
        )
