"""Start-up from a provider's compile cache: how fast it is, and whether the model still gives the same outputs.

Profiles never load from such a cache, which loses node names. It is filled, tried in a second process and thrown
away, once for each model and configuration; only the findings are kept.
"""

import json
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace

import msgspec
from msgspec import structs

from rooflight.backends.context import ExecutionContext
from rooflight.backends.observation import Observation
from rooflight.backends.static_dims import with_static_dims
from rooflight.errors import RooflightError
from rooflight.execution.failures import LimitReached
from rooflight.execution.worker.compile_cache import StartWithCache
from rooflight.execution.worker.values import Value, load_values
from rooflight.models.outputs import output_differences
from rooflight.models.prepared import PreparedModel
from rooflight.records.diagnostics import diagnostic
from rooflight.store import cache

_MAX_ERROR = 1e-3  # in relative L2: the same kernels may still sum in another order, in 16 bits


class _CachedStart(msgspec.Struct):
    compile_ms: float | None = None
    first_run_ms: float | None = None
    fault: str | None = None


def with_cached_start(prepared: PreparedModel, context: ExecutionContext, observation: Observation) -> Observation:
    if not context.provider.with_cache:
        return observation
    model = [prepared.model.stamp, context.spec.dtype]
    shapes = [info.shape for info in prepared.plan.infos]
    key = json.dumps([model, shapes, repr(context.target), observation.provider.runtime, observation.provider.device])
    try:
        found = cache.load("startup", key, _CachedStart) or cache.save("startup", key, _try_cache(prepared, context))
    except RooflightError as error:  # a limit or a full disk, which is no fault of the cache's
        warning = diagnostic("cached-start-unknown", "The cached start was not measured. {cause}", cause=error)
        return replace(observation, warnings=(*observation.warnings, warning))
    if found.fault:
        warning = diagnostic(
            "compile-cache-faulty",
            "{provider}'s compile cache is not safe for this model: {fault} This profile did not use it.",
            provider=context.provider.title,
            fault=found.fault,
        )
        return replace(observation, warnings=(*observation.warnings, warning))
    startup = structs.replace(
        observation.startup, cached_compile_ms=found.compile_ms, cached_first_run_ms=found.first_run_ms
    )
    return replace(observation, startup=startup)


def describe_change(cold_runs: Sequence[Mapping[str, Value]], cached: Mapping[str, Value]) -> str | None:
    """Says what the cached start changed. Two cold runs reveal the outputs that are random anyway."""
    for name, difference in output_differences(cold_runs, cached).items():
        if name not in cached:
            return f"output '{name}' is missing after a cached start."
        if difference.types[0] != difference.types[1]:
            return f"output '{name}' is {difference.types[0]}, but {difference.types[1]} after a cached start."
        if difference.status == "other shape":
            return f"output '{name}' has another shape after a cached start."
        if difference.non_finite:
            return "outputs become NaN or Inf after a cached start."
        if difference.changed_values:
            return f"output '{name}' has other values after a cached start."
        error = difference.max_abs if difference.relative_l2 is None else difference.relative_l2
        if (error or 0) > _MAX_ERROR:
            return f"outputs differ by up to {difference.max_abs:.3g} after a cached start."
    return None


def _try_cache(prepared: PreparedModel, context: ExecutionContext) -> _CachedStart:
    cache_dir = context.new_folder()
    target = context.provider.with_cache(context.target, cache_dir) if context.provider.with_cache else None
    if target is None:
        return _CachedStart()
    session = with_static_dims(prepared, context.on(target)).session_for(prepared)
    try:
        cold = context.run(StartWithCache("Filling the compile cache (once)", session, cache_dir, runs=2)).result
        if not any(path.is_file() for path in cache_dir.rglob("*")):
            return _CachedStart()  # nothing was cached, so there is no cached start to time
        cached = context.run(
            StartWithCache("Starting from the compile cache (once)", session, cache_dir, runs=1)
        ).result
    except LimitReached:
        raise
    except RooflightError as error:
        return _CachedStart(fault=f"a start with it fails. {error}")
    finally:
        shutil.rmtree(cache_dir, ignore_errors=True)  # before the system writes it out, in the middle of other timing
    fault = describe_change([load_values(path) for path in cold.outputs], load_values(cached.outputs[0]))
    return _CachedStart(fault=fault) if fault else _CachedStart(cached.compile_ms, cached.first_run_ms)
