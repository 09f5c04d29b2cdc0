"""Start-up from a provider's compile cache: how fast it is, and whether the model still gives the same outputs.

Profiles never load from such a cache, which loses node names. It is filled, tried in a second process and thrown
away, once for each model and configuration; only the findings are kept.
"""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
from msgspec import structs

from rooflight.backends.context import Workload
from rooflight.backends.observation import Observation
from rooflight.errors import RooflightError
from rooflight.execution.failures import LimitReached
from rooflight.execution.worker.job import Json
from rooflight.execution.worker.target import Target
from rooflight.execution.worker.values import Value, load_values
from rooflight.models.outputs import compare_outputs
from rooflight.store import cache

_SAME = 1e-3  # in relative L2: the same kernels may still sum in another order, in 16 bits
Outputs = dict[str, Value]


def with_cached_start(work: Workload, seen: Observation) -> Observation:
    if not work.provider.with_cache:
        return seen
    stat = work.model.path.stat()
    model = [str(work.model.path), stat.st_size, stat.st_mtime_ns, work.spec.dtype]
    shapes = [info.shape for info in work.plan.infos]
    key = json.dumps([model, shapes, repr(work.target), seen.provider.runtime, seen.provider.device])

    def build(folder: Path) -> None:
        (folder / "found.json").write_text(json.dumps(_try_cache(work)), encoding="utf-8")

    try:
        found = json.loads((cache.entry("startup", key, build) / "found.json").read_bytes())
    except RooflightError as error:  # a limit or a full disk, which is no fault of the cache's
        return replace(seen, warnings=(*seen.warnings, f"The cached start was not measured. {error}"))
    if "fault" in found:
        warning = f"{work.provider.title}'s compile cache is set aside for this model: {found['fault']}"
        return replace(seen, warnings=(*seen.warnings, f"{warning} This profile did not use it."))
    cached = {"cached_compile_ms": found.get("compile_ms"), "cached_first_run_ms": found.get("first_run_ms")}
    return replace(seen, startup=structs.replace(seen.startup, **cached))


def difference(cold_runs: list[Outputs], warm: Outputs) -> str | None:
    """What the cached start changed, in words. Two cold runs reveal the outputs that are random anyway."""
    for name, cold in cold_runs[0].items():
        if name not in warm:
            return f"output '{name}' is missing after a cached start."
        before, after = cold, warm[name]
        if not isinstance(before, np.ndarray) or not isinstance(after, np.ndarray):
            continue  # a sequence's values are compared below
        if before.dtype != after.dtype:
            return f"output '{name}' is {before.dtype}, but {after.dtype} after a cached start."
        if before.shape != after.shape and _repeats(cold_runs, name):
            return f"output '{name}' has shape {before.shape}, but {after.shape} after a cached start."
        if before.dtype.kind in "biu" and _repeats(cold_runs, name) and not np.array_equal(before, after):
            return f"output '{name}' has other values after a cached start."
    accuracy = compare_outputs(cold_runs, warm)
    if accuracy.non_finite:
        return "outputs become NaN or Inf after a cached start."
    if (accuracy.relative_l2 if accuracy.relative_l2 is not None else accuracy.max_abs or 0) > _SAME:
        return f"outputs differ by up to {accuracy.max_abs:.3g} after a cached start."
    return None


def _repeats(runs: list[Outputs], name: str) -> bool:
    return all(np.array_equal(np.asarray(run[name]), np.asarray(runs[0][name])) for run in runs)


def _try_cache(work: Workload) -> Json:
    folder = work.runner.folder()
    target = work.provider.with_cache(work.target, folder) if work.provider.with_cache else None
    if target is None:
        return {}
    try:
        _, cold_runs = _start(work, target, folder, "Filling the compile cache (once)", 2)
        if not any(path.is_file() for path in folder.rglob("*")):
            return {}  # nothing was cached, so there is no cached start to time
        times, (warm,) = _start(work, target, folder, "Starting from the compile cache (once)", 1)
    except LimitReached:
        raise
    except RooflightError as error:
        return {"fault": f"a start with it fails. {error}"}
    finally:
        shutil.rmtree(folder, ignore_errors=True)  # before the system writes it out, in the middle of other timing
    fault = difference(cold_runs, warm)
    return {"fault": fault} if fault else times


def _start(work: Workload, target: Target, folder: Path, stage: str, runs: int) -> tuple[Json, list[Outputs]]:
    paths = [work.runner.folder() / "outputs.npz" for _ in range(runs)]
    request = {"work": replace(work, target=target).as_json(), "cache": str(folder), "stage": stage}
    request["save_to"] = list(map(str, paths))
    reply = work.runner.run("rooflight.execution.worker.compile_cache:start_once", request, target)
    return reply.result, [load_values(path) for path in paths]
