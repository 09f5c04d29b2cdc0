"""Searches for the fastest mix of precisions that keeps an error budget."""

import time
from collections.abc import Callable, Collection, Sequence

from rooflight import units
from rooflight.backends.context import ExecutionContext
from rooflight.errors import RooflightError
from rooflight.execution.failures import LimitReached
from rooflight.experiments.fix.evaluation import Evaluator, MetricFailed
from rooflight.experiments.fix.fix import Candidate, NotApplicable, on_file
from rooflight.experiments.fix.precision.by_layer import LayerSearch, probe_target
from rooflight.experiments.fix.precision.curve import Curve
from rooflight.experiments.fix.precision.keep import kept_nodes
from rooflight.experiments.fix.precision.results import LayerOption, PrecisionPoint, PrecisionSearch
from rooflight.measure.convert import Limits, convert
from rooflight.models.dtypes.mixed.recipes import RECIPES_BY_DTYPE
from rooflight.models.dtypes.mixed.tasks import Calibrate
from rooflight.models.prepared import PreparedModel
from rooflight.records.ops import LINEAR_OPS

HALF_FLOATS = ("fp16", "bf16")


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
    kept = kept_nodes(prepared.model.graph, keep)
    curve = Curve(prepared, context, evaluator, budget, on_better)
    layers: tuple[LayerOption, ...] = ()
    notes = []
    if dtype in RECIPES_BY_DTYPE and time.monotonic() < deadline:
        task = Calibrate(
            prepared.path, sorted(kept), curve.fitting_samples, evaluator.timing_feeds, probe_target(context)
        )
        calibration = context.executor.run(task).result
        if calibration.layers:
            search = LayerSearch(prepared, context, calibration, curve, deadline)
            search.run(RECIPES_BY_DTYPE[dtype], try_every_layer=dtype != "as-is")
            layers = search.options()
    refusal: RooflightError | None = None
    for name in _whole_model_dtypes(context, dtype, has_layers=bool(layers)):
        if time.monotonic() < deadline:
            try:
                _convert_whole_model(prepared, context, curve, name, kept)
            except (LimitReached, MetricFailed):
                raise
            except RooflightError as error:
                refusal = refusal or error
    if refusal and not layers and not curve.points:
        raise refusal
    if layers and (inside := sum(node.op in LINEAR_OPS for node in prepared.model.graph.nodes if node.parent)):
        notes.append(f"Left as they are, as they lie in an If, Loop or Scan: {units.count(inside, 'matrix product')}.")
    if time.monotonic() > deadline:
        notes.append("The search ran out of time. A larger time budget may find a faster model.")
    return PrecisionSearch(layers, tuple(sorted(curve.points, key=lambda point: point.error)), curve.best, tuple(notes))


def _whole_model_dtypes(context: ExecutionContext, dtype: str, has_layers: bool) -> list[str]:
    """Returns the conversions to try beside the search by layer. They also reach the layers inside subgraphs."""
    if dtype != "as-is":
        return [] if has_layers else [dtype]
    dtypes = [] if has_layers else ["int8-dynamic", "int4"]
    if not context.provider.is_fallback:  # That one computes 16-bit floats in fp32.
        dtypes += HALF_FLOATS if context.target.on_cpu else ["fp16"]
    return dtypes


def _convert_whole_model(
    prepared: PreparedModel, context: ExecutionContext, curve: Curve, dtype: str, kept: Collection[str]
) -> None:
    limits = Limits(tuple(sorted(kept)), keep_io_types=True, samples=tuple(curve.fitting_samples))
    converted = convert(prepared, context, dtype, limits)
    conversion = converted.conversion
    if not conversion.converted_nodes:
        raise NotApplicable("nothing-to-convert", "Nothing was converted: {why}.", why=conversion.label)
    change, computes_in = f"{dtype}: {conversion.label}", dtype if dtype in HALF_FLOATS else None
    curve.measure(Candidate(on_file(converted, converted.path), change, conversion.notes, computes_in), {})
