"""Chooses among the points of a precision search, and turns them into the report's records."""

import math
from collections.abc import Sequence

from rooflight.experiments.fix.precision.results import PrecisionPoint, PrecisionSearch
from rooflight.experiments.fix.results import CurvePoint, Layer
from rooflight.measure.accuracy.results import finite_or_none

BUDGET_HEADROOM = 1.15  # Held-out samples give another error than the search's, and the check adds a margin.


def step_back(
    points: Sequence[PrecisionPoint], failed: PrecisionPoint, checked_error: float, budget: float
) -> PrecisionPoint | None:
    """Returns the point to check after one failed: the fastest that would keep the budget if it rose as much."""
    safer = [point for point in points if point.error < failed.error]
    if not safer:
        return None
    rise = checked_error / failed.error if math.isfinite(checked_error) else 1
    likely = [point for point in safer if point.error * rise <= budget]
    return max(likely, key=lambda point: point.speedup) if likely else min(safer, key=lambda point: point.error)


def as_curve(search: PrecisionSearch, chosen: PrecisionPoint | None) -> tuple[CurvePoint, ...]:
    return tuple(
        CurvePoint(
            error=point.error,
            speedup=point.speedup,
            change=point.candidate.change,
            budget=_round_up(point.error * BUDGET_HEADROOM),
            chosen=point is chosen,
        )
        for point in sorted(search.points, key=lambda point: point.error)
        if math.isfinite(point.error)
    )


def as_layers(search: PrecisionSearch, chosen: PrecisionPoint | None) -> tuple[Layer, ...]:
    plan = chosen.plan if chosen else {}
    return tuple(
        Layer(
            name=each.name,
            module=each.module,
            op=each.op,
            recipe=each.recipe,
            error=finite_or_none(each.error),
            saved_ms=each.saved_ms,
            chosen=plan.get(each.name) == each.recipe,
        )
        for each in search.layers
    )


def _round_up(budget: float) -> float:
    """Rounds up to two significant digits."""
    if budget <= 0:
        return 0.0
    decimals = 1 - math.floor(math.log10(budget))
    return round(math.ceil(budget * 10.0**decimals) / 10.0**decimals, decimals)
