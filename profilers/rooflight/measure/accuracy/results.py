"""A model's differences from the original on some cases, and the figures that sum them up."""

import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from rooflight.models.metrics import Difference, pool
from rooflight.models.outputs import Outputs
from rooflight.records.spec import MetricName

MetricFunction = Callable[[Outputs, Outputs], float]  # from the reference's outputs and the model's to an error
Metric = MetricName | MetricFunction
_STANDARD_ERRORS = 2


@dataclass(frozen=True)
class CaseResult:
    name: str
    steps: tuple[Mapping[str, Difference], ...] = ()  # by output
    function_error: float | None = None  # by the user's own function
    failure: str | None = None  # what the runtime said, if the model did not run


def pool_by_output(results: Sequence[CaseResult]) -> dict[str, Difference]:
    """Returns each output's difference over all the cases together."""
    parts: dict[str, list[Difference]] = {}
    for result in results:
        for step in result.steps:
            for name, difference in step.items():
                parts.setdefault(name, []).append(difference)
    return {name: pool(each) for name, each in parts.items()}


def pooled_error(results: Sequence[CaseResult], metric: Metric) -> float:
    """Returns the worst output's error over all the cases together, or the mean of a function's errors.

    It is infinite if a case did not run, if an output has new NaN or Inf, or if there is nothing to go by.
    """
    if not results or any(result.failure for result in results):
        return math.inf
    differences = pool_by_output(results).values()
    if any(each.non_finite for each in differences):  # A function may overlook NaN, and a random output may hold it.
        return math.inf
    if callable(metric):
        return statistics.fmean(result.function_error or 0.0 for result in results)
    outputs = [each for each in differences if each.status != "random"]
    errors = [each.error_by(metric) for each in outputs]
    return max(errors) if any(each.has_evidence for each in outputs) else math.inf


def sampling_margin(results: Sequence[CaseResult], metric: Metric) -> float:
    """Returns two standard errors of `pooled_error`, by the jackknife. One case shows no spread, and gives 0."""
    count = len(results)
    without_one = [pooled_error([*results[:index], *results[index + 1 :]], metric) for index in range(count)]
    if count < 2 or not all(map(math.isfinite, without_one)):
        return 0.0
    return _STANDARD_ERRORS * math.sqrt((count - 1) * statistics.pvariance(without_one))


def worst_case(results: Sequence[CaseResult], metric: Metric) -> tuple[str, float]:
    """Returns the name and the error of the case that is furthest off."""
    errors = [(result.name, pooled_error([result], metric)) for result in results if has_evidence(result)]
    return max(errors, key=lambda each: each[1], default=("", math.inf))


def has_evidence(result: CaseResult) -> bool:
    """Tells whether a case says anything: it does not if every output is random or empty."""
    if result.failure or result.function_error is not None:
        return True
    outputs = pool_by_output([result]).values()
    return any(each.non_finite or each.has_evidence or each.status == "other shape" for each in outputs)


def top1_agreement(differences: Mapping[str, Difference]) -> float | None:
    """Returns the lowest agreement of any output that holds scores."""
    shares = (each.top1_agreement for each in differences.values() if each.has_evidence)
    return min((share for share in shares if share is not None), default=None)


def metric_name(metric: Metric) -> str:
    return "function" if callable(metric) else metric


def finite_or_none(figure: float | None) -> float | None:
    return figure if figure is not None and math.isfinite(figure) else None
