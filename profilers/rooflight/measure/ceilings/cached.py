"""Keeps the best figures that the probes have ever given, and decides when they get another try.

A machine can be slow for seconds on end, as when its host gives two virtual cores one real one. A ceiling from
such a moment would spoil every later verdict.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

import psutil

from rooflight.errors import RooflightError
from rooflight.execution.executor import busy_threshold_cores
from rooflight.records.diagnostics import Diagnostic
from rooflight.store import cache

Rates = dict[str, float]  # by probe; more is better

_MAX_TRIES = 3  # after which a kernel above its peak is no sign of a low ceiling
_RETRY_S = 600  # on a machine that is always busy, measuring again for every run would gain nothing


@dataclass(frozen=True)
class Measured:
    rates: Rates
    machine_was_busy: bool = False
    failure: Diagnostic | None = None  # why a ceiling has no figure


@dataclass(frozen=True)
class BestRates:
    rates: Rates = field(default_factory=dict)
    tries: int = 0
    busy_at: float | None = None  # when the last try was, if the machine was busy in all of them
    failure: Diagnostic | None = None


def best_rates(key: str, measure: Callable[[], Measured], exceeded: bool = False) -> BestRates:
    """`exceeded` says that a model's kernels beat these figures. A try that fails is not kept."""
    known = cache.load("ceilings", key, BestRates)
    if known and not (exceeded and known.tries < _MAX_TRIES) and not is_idle_again(known.busy_at):
        return known
    try:
        measured = measure()
    except RooflightError as error:
        measured = Measured({}, failure=error.diagnostic)
    if measured.failure:
        return known or BestRates(measured.rates, failure=measured.failure)
    earlier = known or BestRates()
    rates = earlier.rates | {name: max(rate, earlier.rates.get(name, 0)) for name, rate in measured.rates.items()}
    always_busy = measured.machine_was_busy and (not known or known.busy_at)
    best = BestRates(rates, earlier.tries + 1, time.time() if always_busy else None)
    with suppress(RooflightError):  # on a full disk, the figures still serve this run
        cache.save("ceilings", key, best)
    return best


def is_idle_again(busy_at: float | None) -> bool:
    """Whether something that was measured on a busy machine at this time is worth measuring again now."""
    if busy_at is None or time.time() - busy_at < _RETRY_S:
        return False
    return psutil.cpu_percent(0.25) / 100 * (psutil.cpu_count() or 1) < busy_threshold_cores() / 2
