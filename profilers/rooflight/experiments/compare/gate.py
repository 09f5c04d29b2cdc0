"""Holds the sides of a comparison to limits on their slowdown and on their output error."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from rooflight import units
from rooflight.errors import RooflightError
from rooflight.experiments.compare.drift import Drift, suspected_drift
from rooflight.experiments.compare.results import Change, Check, Comparison, Gate

if TYPE_CHECKING:
    from rooflight.measure.accuracy.results import MetricFunction


@dataclass(frozen=True)
class Limits:
    fail_over: float | None = None  # the slowdown in percent
    max_error: float | None = None
    metric_function: "MetricFunction | None" = None  # It replaces the request's metric.

    def check(self) -> None:
        for template, limit in (
            ("{--fail-over} is a percentage of 0 or more, such as 10, and got {limit}.", self.fail_over),
            ("{--max-error} is an error of 0 or more, such as 0.01, and got {limit}.", self.max_error),
        ):
            if limit is not None and not 0 <= limit < math.inf:
                raise RooflightError("invalid-gate-limit", template, limit=str(limit))


def with_gate(comparison: Comparison, limits: Limits, output_checks: Sequence[Check] = ()) -> Comparison:
    """Adds the gate, if there is any limit."""
    speed_checks = () if limits.fail_over is None else _check_speed(comparison, limits.fail_over)
    if not (checks := (*speed_checks, *output_checks)):
        return comparison
    unmeasured = (Check(side.name, "measurement", "failed", str(side.error)) for side in comparison.failures)
    return replace(comparison, gate=Gate((*unmeasured, *checks)))


def _check_speed(comparison: Comparison, percent: float) -> Iterator[Check]:
    if any(change.basis != "latency" or change.ratio is None for change in comparison.changes):
        raise RooflightError(
            "latency-unknown",
            "{--fail-over} needs each run's latency, and an imported trace has none. Profile the model.",
        )
    baseline, *others = comparison.analyses
    for name, analysis, change in zip(comparison.names[1:], others, comparison.changes, strict=True):
        yield _judge(name, change, percent, Drift() if comparison.interleaved else suspected_drift(baseline, analysis))


def _judge(side: str, change: Change, percent: float, drift: Drift) -> Check:
    assert change.ratio
    found = f"It takes {units.number(change.ratio)}× as long as A"
    limit, margin = f"the limit of {percent:g}% slower", "noise" if change.interleaved else "drift"
    if change.exceeds(percent, drift.factor):
        reason = f"{found}, which is over {limit} even after allowing for {margin}."
        return Check(side, "speed", "failed", reason, change.ratio, 1 + percent / 100)
    if change.is_within(percent, drift.factor):
        reason = f"{found}, which is within {limit} even after allowing for {margin}."
        return Check(side, "speed", "passed", reason, change.ratio, 1 + percent / 100)
    if change.interleaved:
        reason = f"{found}, give or take {units.percent(change.allowance)}, so it could be on either side of {limit}."
    else:
        was_clear = change.exceeds(percent) or change.is_within(percent)
        cause = f"the machine seems to have drifted: {drift.sign}" if was_clear else "drift is too large to tell"
        reason = f"{found}, against {limit}, but {cause}. Compare the models on one machine, where they take turns."
    return Check(side, "speed", "inconclusive", reason, change.ratio, 1 + percent / 100)
