"""Measures the latency at each size that the user's samples have, and what a size's first call costs."""

from dataclasses import replace

import numpy as np
from msgspec import structs

from rooflight.backends.context import ExecutionContext
from rooflight.backends.observation import busy_warnings
from rooflight.errors import RooflightError
from rooflight.execution.worker.sizes import TimeSizes
from rooflight.execution.worker.values import load_values
from rooflight.models.inputs.folders import Entries, samples_by_size
from rooflight.models.inputs.plan import plan_inputs
from rooflight.models.prepared import PreparedModel
from rooflight.records.calls import Sizes, SizeTiming
from rooflight.records.diagnostics import diagnostic
from rooflight.records.run import Run

MAX_SIZES = 8


def with_sizes(run: Run, prepared: PreparedModel, context: ExecutionContext) -> Run:
    """A decode step has one size whatever the sample, and a shared cache is bound to the size that it starts with."""
    if not context.spec.inputs or prepared.shared_buffers or (run.decoding and run.decoding.phase == "decode"):
        return run
    typical, *others = samples_by_size(context.spec.inputs)
    if not others:
        return run
    chosen = [typical, *_spread(others, MAX_SIZES - 1)]
    try:
        models = [prepared, *(_on_sample(prepared, context, samples[0]) for samples in chosen[1:])]
        reply = context.run(TimeSizes([context.session_for(each) for each in models]))
    except RooflightError as error:
        template = "The samples have several sizes, but only the median one was timed. {cause}"
        return structs.replace(run, warnings=(*run.warnings, diagnostic("sizes-not-timed", template, cause=error)))
    shapes = [{info.name: info.shape for info in each.plan.infos} for each in models]
    varying = [name for name in shapes[0] if len({each[name] for each in shapes}) > 1]
    if not varying:  # The samples differ only in arrays that the model does not take.
        return run
    timed = tuple(
        SizeTiming({name: of_size[name] for name in varying}, len(samples), first_ms, tuple(latencies_ms))
        for of_size, samples, (first_ms, latencies_ms) in zip(shapes, chosen, reply.result, strict=True)
    )
    busy = () if run.was_disturbed else busy_warnings(reply)
    return structs.replace(run, sizes=Sizes(timed, 1 + len(others)), warnings=(*run.warnings, *busy))


def _spread(groups: list[list[Entries]], count: int) -> list[list[Entries]]:
    """Picks evenly from the smallest to the largest."""
    return [groups[index] for index in np.unique(np.linspace(0, len(groups) - 1, count).round().astype(int))]


def _on_sample(prepared: PreparedModel, context: ExecutionContext, sample: Entries) -> PreparedModel:
    plan = next(plan_inputs(prepared.model, structs.replace(context.spec, inputs=sample)))
    feeds = plan.feeds(context.spec.seed)
    if prepared.conversion.converted_nodes:  # A conversion may have changed the types of the inputs.
        from rooflight.models.dtypes.rounding import saturating_cast

        for name, timed in load_values(prepared.feeds).items():
            given = feeds[name]
            if isinstance(timed, np.ndarray) and isinstance(given, np.ndarray) and timed.dtype != given.dtype:
                feeds[name] = saturating_cast(given, timed.dtype.name)
    return replace(prepared, plan=plan, feeds=context.save_feeds(feeds))
