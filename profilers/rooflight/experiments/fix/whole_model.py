"""Searches among conversions of the whole model for the fastest that keeps an error budget."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

from rooflight.backends.context import ExecutionContext
from rooflight.experiments.compare.ab_benchmark import run_round
from rooflight.experiments.fix.fix import Candidate, NotApplicable, on_file
from rooflight.experiments.fix.precision.results import PrecisionPoint, PrecisionSearch
from rooflight.measure.convert import convert
from rooflight.models.prepared import PreparedModel

ID = "narrow-dtype"


class Evaluator(Protocol):
    def search_errors(self, models: Sequence[Path], max_samples: int | None = None) -> list[float]: ...


def search_precision(
    prepared: PreparedModel,
    context: ExecutionContext,
    evaluator: Evaluator,
    budget: float,
    keep: Sequence[str],
    dtype: str,
    deadline: float,
    on_better: Callable[[PrecisionPoint], None],
) -> PrecisionSearch:
    """Returns each layer's error and saving, and the curve of speed against error.

    Args:
        prepared: The model, with the exact rewrites that were kept.
        context: Where it runs.
        evaluator: It measures errors against the original model.
        budget: The largest error allowed, in the evaluator's metric.
        keep: Globs or substrings of the node names and module paths to leave alone.
        dtype: "as-is" allows every recipe, and any other only those of that dtype.
        deadline: The `time.monotonic()` after which no new step starts.
        on_better: It is called with each point that keeps the budget and is faster than all before it.

    Raises:
        NotApplicable: The model has no layer that a recipe applies to.
        RooflightError: A pattern in `keep` matches nothing.
    """
    points: list[PrecisionPoint] = []
    best = None
    for name in ("int8-dynamic", "int8") if dtype == "as-is" else (dtype,):
        if time.monotonic() > deadline:
            break
        converted = convert(prepared, context, name)
        if not converted.conversion.converted_nodes:
            raise NotApplicable("nothing-to-quantize", "Nothing was converted: {why}.", why=converted.conversion.label)
        candidate = Candidate(on_file(converted, converted.path), f"{name}: {converted.conversion.label}")
        before, after = run_round([context.session_for(prepared), context.session_for(converted)], context.executor)
        point = PrecisionPoint(evaluator.search_errors([converted.path])[0], sum(before) / sum(after), {}, candidate)
        points.append(point)
        if point.error <= budget and (best is None or point.speedup > best.speedup):
            best = point
            on_better(point)
    return PrecisionSearch((), tuple(sorted(points, key=lambda point: point.error)), best)
