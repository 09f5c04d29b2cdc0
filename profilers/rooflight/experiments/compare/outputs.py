"""Compares each side's outputs with those of the first side's model as given, for the gate."""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from rooflight import units
from rooflight.errors import RooflightError
from rooflight.execution.control import Control
from rooflight.execution.lock import exclusive
from rooflight.experiments.compare.gate import Limits
from rooflight.experiments.compare.results import Check, Outcome
from rooflight.measure.accuracy.cases import Cases
from rooflight.measure.accuracy.reference import Reference
from rooflight.measure.accuracy.results import (
    CaseResult,
    Metric,
    finite_or_none,
    has_evidence,
    pool_by_output,
    pooled_error,
    worst_case,
)
from rooflight.measure.prepare import open_context, prepare
from rooflight.records.spec import RunSpec


def check_outputs(specs: Sequence[RunSpec], names: Sequence[str], limits: Limits, control: Control) -> list[Check]:
    """Runs every side on the first one's inputs: all its samples, or else several seeded draws."""
    if limits.max_error is None:
        return []
    control = control.within("Outputs")
    metric = limits.metric_function or specs[0].metric
    with open_context(replace(specs[0], dtype="as-is"), control) as context, exclusive(control, specs[0].timeout_s):
        original = prepare(context)
        inputs, reference = Cases(original, context), Reference(original, context, metric)
        cases = inputs.everything
        runnable = set(reference.runnable(cases))
        if failed := next((case for case in cases if case not in runnable), None):
            raise RooflightError(
                "sample-rejected",
                "The first model does not run on {sample}: {cause} Mend or remove that sample in {--inputs}.",
                sample=failed.name,
                cause=reference.failure(failed),
            )
        checks = []
        for spec, name in zip(specs[1:], names[1:], strict=True):
            with open_context(spec, control) as side:
                (results,) = reference.compare([prepare(side).path], cases, side.target)
            checks.append(_judge(name, results, metric, limits.max_error, inputs.are_real))
        return checks


def _judge(side: str, results: Sequence[CaseResult], metric: Metric, limit: float, are_real: bool) -> Check:
    if fault := _find_fault(results):
        return Check(side, "outputs", "failed", fault, limit=limit)
    if not any(map(has_evidence, results)):
        if any(each.status == "random" for each in pool_by_output(results).values()):
            reason = "A's outputs are random, so there is nothing steady to compare with."
            return Check(side, "outputs", "inconclusive", reason, limit=limit)
        return Check(side, "outputs", "failed", "Its outputs, like A's, are all NaN, Inf or empty.", limit=limit)
    error = pooled_error(results, metric)
    is_within = error <= limit
    reason = (
        f"Its error by {'your function' if callable(metric) else metric} is {_error(error)} on "
        f"{units.count(len(results), 'sample' if are_real else 'generated sample')}, "
        f"which is {'within' if is_within else 'over'} the limit of {limit:g}."
    )
    if len(results) > 1 and error:
        name, worst = worst_case(results, metric)
        reason += f" The worst is {name}, with {_error(worst)}."
    outcome: Outcome = "passed" if is_within else "failed"
    return Check(side, "outputs", outcome, reason, finite_or_none(error), limit)


def _find_fault(results: Sequence[CaseResult]) -> str | None:
    """Describes the first thing that fails at any limit."""
    for result in results:
        if result.failure:
            return f"It does not run on {result.name}: {result.failure}"
        for name, difference in pool_by_output([result]).items():
            if difference.non_finite:
                return f"Its output '{name}' has NaN or Inf where A's has none, on {result.name}."
            if difference.status == "other shape":
                return f"Its output '{name}' is missing, or has another shape than A's, on {result.name}."
    return None


def _error(error: float) -> str:
    return units.number(error, 2) if math.isfinite(error) else "infinite"
