"""Keeps the best figures that the probes have ever given, and decides when they get another try.

A machine can be slow for seconds on end, as when its host gives two virtual cores one real one. A ceiling from
such a moment would spoil every later verdict.
"""

import json
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path

import psutil

from rooflight.errors import RooflightError
from rooflight.execution.executor import busy_threshold_cores
from rooflight.store import cache

Rates = dict[str, float]  # of each, more is better

_MOST_TRIES = 3  # after which a kernel above its roof is no sign of a low ceiling
_RETRY_S = 600  # on a machine that is always busy, measuring again for every run would gain nothing
_FILE = "figures.json"


@dataclass(frozen=True)
class Best:
    rates: Rates = field(default_factory=dict)
    tries: int = 0
    busy_at: float | None = None  # when the last try was, if the machine was busy in all of them
    error: str | None = None


def best_rates(key: str, measure: Callable[[], tuple[Rates, bool]], outrun: bool = False) -> Best:
    """`measure` also tells if the machine was busy. `outrun` says that a model's kernels beat these figures."""
    found = cache.peek("ceilings", key)
    best = Best(**json.loads((found / _FILE).read_bytes())) if found else Best()
    if found and not (outrun and best.tries < _MOST_TRIES) and not _is_calmer_now(best):
        return best

    def write(folder: Path) -> None:
        (folder / _FILE).write_text(json.dumps(asdict(best)), encoding="utf-8")

    try:
        rates, busy = measure()
        rates = best.rates | {name: max(rate, best.rates.get(name, 0)) for name, rate in rates.items()}
        best = Best(rates, best.tries + 1, time.time() if busy and (best.busy_at or not found) else None)
        cache.forget("ceilings", key)
        cache.entry("ceilings", key, write)
    except RooflightError as error:
        return best if best.rates else Best(error=str(error))
    return best


def _is_calmer_now(best: Best) -> bool:
    if best.busy_at is None or time.time() - best.busy_at < _RETRY_S:
        return False
    return psutil.cpu_percent(0.25) / 100 * (psutil.cpu_count() or 1) < busy_threshold_cores() / 2
