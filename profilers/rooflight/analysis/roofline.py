"""The shortest time that each of the machine's limits allows a kernel."""

from collections.abc import Sequence
from typing import NamedTuple

from rooflight.analysis.results import Limits
from rooflight.records.ceilings import DRAM, Ceilings, MemoryLevel

# A dtype with no ceiling of its own is taken to run at no less than this part of the fp32 peak. That only rules
# compute out: where it might be the limit, the verdict is unknown.
_MIN_SHARE_OF_FP32_PEAK = 0.25


class Transfer(NamedTuple):
    """One operand's traffic in one call."""

    nbytes: int | None
    level: str | None
    written: bool = False


class Roofline:
    """A run's usable ceilings."""

    def __init__(self, ceilings: Ceilings) -> None:
        self.levels = {level.name: level for level in ceilings.levels if _is_usable(level.gbps)}
        self.gflops = {dtype: peak for dtype, peak in ceilings.gflops.items() if _is_usable(peak)}
        self.dispatch_ms = ceilings.dispatch_ms if _is_usable(ceilings.dispatch_ms) else None
        self._parallel_from_bytes = ceilings.parallel_from_bytes or 0

    def limits(self, transfers: Sequence[Transfer], flops: int | None, dtype: str, calls: float) -> Limits:
        """Gives the limits for `calls` calls that each make these transfers and do `flops`."""
        overhead_ms = self.dispatch_ms and self.dispatch_ms * calls
        peak = self.gflops.get(dtype)
        compute_ms = 0.0 if flops == 0 else flops * calls / peak / 1e6 if flops and peak else None
        if any(each.nbytes is None or (each.nbytes and each.level not in self.levels) for each in transfers):
            return Limits(compute_ms=compute_ms, overhead_ms=overhead_ms, calls=calls)
        moves = [
            (each.nbytes * calls, self.levels[each.level], each.written)
            for each in transfers
            if each.nbytes and each.level
        ]
        one_thread = sum(each.nbytes or 0 for each in transfers) < self._parallel_from_bytes
        by_level: dict[str, float] = {}
        memory_ms = dram_ms = 0.0
        for nbytes, level, written in moves:
            by_level[level.name] = by_level.get(level.name, 0) + nbytes / _gbps(level, written) / 1e6
            memory_ms += nbytes / _gbps(level, written, one_thread) / 1e6
            dram_ms += nbytes / _gbps(self.levels.get(DRAM, level), written, one_thread) / 1e6
        complete = flops is not None
        if flops and compute_ms is None:
            slowest_gflops = self.gflops.get("fp32", 0) * _MIN_SHARE_OF_FP32_PEAK
            complete = slowest_gflops > 0 and flops * calls / slowest_gflops / 1e6 <= max(memory_ms, overhead_ms or 0)
        return Limits(
            bandwidth_ms=sum(by_level.values()),
            memory_ms=memory_ms,
            dram_ms=dram_ms,
            compute_ms=compute_ms,
            overhead_ms=overhead_ms,
            level=max(by_level, key=lambda name: by_level[name], default=None),
            calls=calls,
            complete=complete,
            lacks_peak=bool(flops) and compute_ms is None,
        )


def billions_per_second(amount: int | None, time_ms: float | None) -> float | None:
    return amount / time_ms / 1e6 if amount is not None and time_ms else None


def _gbps(level: MemoryLevel, written: bool, one_thread: bool = False) -> float:
    """Gives the most specific rate that is known."""
    rates = [level.write_gbps if written else None, level.gbps]
    if one_thread:
        rates = [level.one_thread_write_gbps if written else None, level.one_thread_gbps, *rates]
    return next(rate for rate in rates if rate and _is_usable(rate))


def _is_usable(figure: float | None) -> bool:
    return figure is not None and 1e-12 < figure < 1e12
