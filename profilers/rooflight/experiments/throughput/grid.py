"""The settings that a search considers, in the order in which it takes them."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import psutil

MAX_BATCH = 256
MAX_FAST_BATCH = 16_384
FAST_CALL_MS = 0.25  # Under this, much of a call is overhead, which only a far larger batch spreads out.
_DEVICE_CALLERS = (1, 2, 4)


@dataclass(frozen=True)
class Axes:
    """The user's own lists. The search chooses the values of an empty one."""

    dtypes: Sequence[str] = ()
    batches: Sequence[int] = ()
    threads: Sequence[int] = ()
    concurrency: Sequence[int] = ()


class Layout(NamedTuple):
    threads: int | None
    concurrency: int
    sessions: int


class Cores(NamedTuple):
    physical: int
    logical: int


def usable_cores() -> Cores:
    logical = psutil.cpu_count() or 1
    if sys.platform != "darwin":  # macOS has no affinity.
        logical = len(psutil.Process().cpu_affinity() or range(logical))
    return Cores(min(psutil.cpu_count(logical=False) or logical, logical), logical)


def layouts(axes: Axes, cores: Cores, on_cpu: bool, has_streams: bool) -> Iterator[Layout]:
    """For each thread count, one caller comes first, as it bounds what more can do, and then the most callers.

    The search adds no thread or caller of its own that would have no core.
    """
    own_threads: Sequence[int | None] = _counts(cores) if on_cpu else [None]
    for threads in sorted(set(axes.threads)) or own_threads:
        each = threads or 1
        filling = [max(1, count // each) for count in cores]
        own_callers = {*_counts(cores), *filling} if on_cpu else _DEVICE_CALLERS
        for callers in sorted(set(axes.concurrency or own_callers), key=lambda count: (count > 1, -count)):
            for sessions in [1] if has_streams else sorted({1, callers}):
                # A caller's own thread works too, beside those of the session's pool.
                busy_threads = callers * each if has_streams or sessions > 1 else callers + each - 1
                could_be_fewer = (each > 1 and not axes.threads) or (callers > 1 and not axes.concurrency)
                if not (on_cpu and busy_threads > cores.logical and could_be_fewer):
                    yield Layout(threads, callers, sessions)


def batch_ladder(one_item_ms: float) -> list[int]:
    if one_item_ms < FAST_CALL_MS:
        return _powers(4, MAX_FAST_BATCH)
    return _powers(2, MAX_BATCH)


def _counts(cores: Cores) -> list[int]:
    return sorted({*_powers(2, cores.physical), max(1, cores.physical // 2), *cores})


def _powers(base: int, limit: int) -> list[int]:
    return [base**power for power in range(limit.bit_length()) if base**power <= limit]
