"""Judges changed models against the original: cheaply during a search, and thoroughly on inputs that it never saw."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from rooflight.backends.context import ExecutionContext
from rooflight.execution.worker.target import Target
from rooflight.experiments.fix.check import VARIATION_FACTOR, ErrorReport, SampleError, Variation, rounding_allowance
from rooflight.measure.accuracy.cases import Cases
from rooflight.measure.accuracy.notes import sample_notes
from rooflight.measure.accuracy.reference import MetricFailed, Reference
from rooflight.measure.accuracy.results import (
    Metric,
    has_evidence,
    metric_name,
    pool_by_output,
    pooled_error,
    sampling_margin,
    top1_agreement,
    worst_case,
)
from rooflight.measure.accuracy.tasks import Case
from rooflight.models.prepared import PreparedModel
from rooflight.records.diagnostics import Diagnostic, diagnostic

__all__ = ["ErrorReport", "Estimate", "Evaluator", "Metric", "MetricFailed"]


class Estimate(NamedTuple):
    error: float
    margin: float  # two standard errors: aim for `error + margin` within the budget


class Evaluator:
    """Holds the original's outputs, each computed once.

    Errors are in the terms of `metric`. `rounding_allowance` is a relative L2, so use "l2" if there is no budget.

    Attributes:
        timing_feeds: One typical sample, for measuring speed.
        from_real_data: Whether the user gave the inputs.
    """

    def __init__(self, original: PreparedModel, context: ExecutionContext, metric: Metric = "l2") -> None:
        self.metric = metric
        self._original = original
        self.timing_feeds = original.feeds
        self._cases = Cases(original, context)
        self.from_real_data = self._cases.are_real
        self._reference = Reference(original, context, metric)

    @cached_property
    def calibration_feeds(self) -> list[Path]:
        """Returns the only inputs that a search may see, as files of `save_values`. A decoder's are prefills."""
        return [case.steps[0].feeds for case in self._search_cases]

    @cached_property
    def _search_cases(self) -> list[Case]:
        return self._reference.runnable(self._cases.for_search) or [self._cases.timed]

    @cached_property
    def _held_out_cases(self) -> list[Case]:
        return self._reference.runnable(self._cases.held_out) or self._reference.runnable([self._cases.timed])

    @property
    def random_outputs(self) -> list[str]:
        """Returns the outputs that differ between two runs of the original, which are no evidence."""
        self._reference.runnable(self._held_out_cases)
        return sorted(self._reference.random_outputs)

    @cached_property
    def can_check(self) -> bool:
        """Tells whether any output is steady, and holds something finite to compare."""
        (results,) = self._reference.compare([self._original.path], self._held_out_cases[:1])
        return any(map(has_evidence, results))

    def search_errors(self, models: Sequence[Path], max_samples: int | None = None) -> list[float]:
        """Returns each model's error on the search's samples, from one worker. It is infinite if a model fails."""
        return [estimate.error for estimate in self.search_estimates(models, max_samples)]

    def search_estimates(self, models: Sequence[Path], max_samples: int | None = None) -> list[Estimate]:
        """Does what `search_errors` does, and gives each error's sampling margin too."""
        compared = self._reference.compare(models, self._search_cases[:max_samples])
        return [Estimate(pooled_error(each, self.metric), sampling_margin(each, self.metric)) for each in compared]

    def check(
        self, candidate: PreparedModel, same_shapes_only: bool = False, target: Target | None = None
    ) -> ErrorReport:
        """Measures a model on the held-out inputs. Ask the report's `is_within` or `why_rejected` for the verdict."""
        samples, kinds = self._held_out_cases, self._cases.variations
        varied = self._reference.runnable(list(kinds), run_twice=True)
        if same_shapes_only:
            samples, varied = (list(filter(self._cases.has_timed_shapes, each)) for each in (samples, varied))
        samples = samples or self._reference.runnable([self._cases.timed])
        (everything,) = self._reference.compare([candidate.path], [*samples, *varied], target)
        results = everything[: len(samples)]
        measure: Metric = self.metric if callable(self.metric) else "l2"
        variations = tuple(
            Variation(kinds[case], case.name, pooled_error([result], measure), result.failure)
            for case, result in zip(varied, everything[len(samples) :], strict=True)
            if has_evidence(result)
        )
        rounding = rounding_allowance(self._original.model.graph)
        # A variation is one sample, so it may be as far off as one of the others is.
        worst_allowed = worst_case(results, measure)[1] * (1 if measure == self.metric else VARIATION_FACTOR)
        outputs = {name: each for name, each in pool_by_output(results).items() if each.has_evidence}
        output = max(outputs, key=lambda name: outputs[name].error, default=None)
        return ErrorReport(
            metric=metric_name(self.metric),
            error=pooled_error(results, self.metric),
            margin=sampling_margin(results, self.metric),
            output=output,
            worst=SampleError(*worst_case(results, self.metric)),
            l2=outputs[output].relative_l2 if output else None,
            cosine=outputs[output].cosine if output else None,
            top1=top1_agreement(outputs),
            samples=len(results),
            held_out=self._cases.are_held_out,
            from_real_data=self.from_real_data,
            variations=variations,
            variation_limit=max(rounding, worst_allowed),
            failures=tuple((each.name, each.failure) for each in everything if each.failure),
            notes=(*sample_notes(self._cases, self._reference, samples), *self._skipped_variations(same_shapes_only)),
        )

    def _skipped_variations(self, same_shapes_only: bool) -> Iterator[Diagnostic]:
        skipped = [case.name for case in self._cases.variations if self._reference.failure(case)]
        if skipped and not same_shapes_only:
            template = "Not checked with {inputs}, as the model as given does not run on that."
            yield diagnostic("variations-skipped", template, inputs=" or ".join(skipped))
