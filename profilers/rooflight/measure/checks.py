"""Refuses a request that cannot be right, before any work is done for it."""

import math
from typing import get_args

from rooflight import limits
from rooflight.backends.provider import Provider
from rooflight.errors import RooflightError, suggest
from rooflight.execution.worker.timing import FEWEST_RUNS
from rooflight.models.file import ModelFile
from rooflight.records.spec import DTYPES, MetricName, Optimization, Phase, RunSpec
from rooflight.store.paths import user_path

_CHOICES = {
    "dtype": DTYPES,
    "phase": get_args(Phase),
    "optimization": get_args(Optimization),
    "metric": get_args(MetricName),
}
_POSITIVE = ("threads", "runs", "interval_ms", "timeout_s", "memory_limit_gb", "dram_gbps", "gflops")
_SHARES_CACHE = ("GroupQueryAttention", "SparseAttention")
_MAX_THREADS = 1024
_OTHER_PACED_CALLS = 5  # A paced profile makes at least these too, to warm up and to time the kernels.


def check_spec(spec: RunSpec) -> None:
    for field, choices in _CHOICES.items():
        chosen = getattr(spec, field)
        if chosen is not None and chosen not in choices:
            raise RooflightError(
                "no-such-choice",
                "There is no {setting} '{chosen}'. {suggestion}",
                setting=field,
                chosen=chosen,
                suggestion=suggest(str(chosen), choices),
            )
    for field in _POSITIVE:
        figure = getattr(spec, field)
        if figure is not None and not 0 < figure < math.inf:
            raise RooflightError(
                "not-positive",
                "{setting} must be above zero, and is {value}. Leave it out for the default.",
                setting=field,
                value=str(figure),
            )
    _check_pauses_fit(spec)
    if (spec.threads or 0) > _MAX_THREADS:
        raise RooflightError(
            "too-many-threads",
            "{--threads} is limited to {limit}. Use no more than the machine has cores.",
            limit=_MAX_THREADS,
        )
    for library in spec.custom_ops:
        if not user_path(library).is_file():
            raise RooflightError(
                "no-such-library", "There is no custom-op library at {path}. Check the path.", path=library
            )


def _check_pauses_fit(spec: RunSpec) -> None:
    calls, limit_s = (spec.runs or FEWEST_RUNS) + _OTHER_PACED_CALLS, spec.timeout_s or limits.TIME_S
    if spec.interval_ms and calls * spec.interval_ms / 1000 > limit_s:
        raise RooflightError(
            "interval-too-long",
            "At one call every {interval:ms}, {calls:count} calls would not end within the time limit of {seconds} s. "
            "Lower {--interval}, which is in milliseconds, or {--runs}, or raise {--timeout}.",
            interval=spec.interval_ms,
            calls=calls,
            seconds=f"{limit_s:g}",
        )


def check_kv_sharing(model: ModelFile, provider: Provider, cache_pairs: dict[str, str]) -> None:
    """Any other op would read a buffer's whole length as its past, and write over it."""
    readers = [node.op for past in cache_pairs for node in model.graph.consumers.get(past, ())]
    if not provider.backend.shares_kv_buffers or not readers or not set(readers) <= {*_SHARES_CACHE, "Shape"}:
        raise RooflightError(
            "cannot-share-kv",
            "A shared KV buffer needs an ONNX Runtime provider, and a model whose cache goes straight into "
            "GroupQueryAttention. Leave out {--share-kv}.",
        )
