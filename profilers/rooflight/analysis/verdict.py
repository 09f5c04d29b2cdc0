"""What limits a kernel: the largest of its bandwidth, compute and dispatch times."""

from collections.abc import Iterable

from rooflight.analysis.results import Bound, Verdict
from rooflight.records.ceilings import Ceilings

# A dtype with no ceiling of its own is taken to run at no less than this part of the fp32 peak. That only rules
# compute out: where it might be the limit, the verdict is unknown.
_SLOWEST_SHARE = 0.25


class Roofs:
    """A run's usable ceilings."""

    def __init__(self, ceilings: Ceilings) -> None:
        self.gbps = {level.name: level.gbps for level in ceilings.levels if _usable(level.gbps)}
        self.gflops = {dtype: peak for dtype, peak in ceilings.gflops.items() if _usable(peak)}
        self.dispatch_ms = ceilings.dispatch_ms if _usable(ceilings.dispatch_ms) else None

    def least_times(
        self, traffic: Iterable[tuple[str | None, int | None]], flops: int | None, dtype: str, calls: float
    ) -> Verdict:
        """The three times and their bound, for `calls` calls that each move `traffic` (level, bytes) and do `flops`."""
        by_level = self._bandwidth_ms(traffic, calls)
        bandwidth_ms = None if by_level is None else sum(by_level.values())
        level = max(by_level, key=by_level.__getitem__) if by_level else None
        overhead_ms = self.dispatch_ms and self.dispatch_ms * calls
        peak = self.gflops.get(dtype)
        compute_ms = 0.0 if flops == 0 else flops * calls / peak / 1e6 if flops and peak else None
        times = Verdict("unknown", None, bandwidth_ms, compute_ms, overhead_ms, level)
        if bandwidth_ms is None or flops is None:
            return times
        if compute_ms is None:
            slowest = self.gflops.get("fp32", 0) * _SLOWEST_SHARE
            if not slowest or flops * calls / slowest / 1e6 > max(bandwidth_ms, overhead_ms or 0):
                return times
        return named(times)

    def _bandwidth_ms(self, traffic: Iterable[tuple[str | None, int | None]], calls: float) -> dict[str, float] | None:
        times: dict[str, float] = {}
        for level, nbytes in traffic:
            if nbytes == 0:
                continue
            if nbytes is None or level not in self.gbps:
                return None
            times[level] = times.get(level, 0) + nbytes * calls / self.gbps[level] / 1e6
        return times


def named(times: Verdict) -> Verdict:
    """With the bound that its largest time names."""
    limits: dict[float | None, Bound] = {
        times.overhead_ms: "overhead",
        times.compute_ms: "compute",
        times.bandwidth_ms: "bandwidth",
        0: "unknown",
    }
    return _with(times, limits[roof_ms(times)])


def judged(times: Verdict, time_ms: float | None, resolved: bool = True) -> Verdict:
    """Set against the measured time. Without one there is no verdict, and with too short a one no efficiency."""
    if not time_ms:
        return _with(times, "unknown")
    if times.bound == "unknown" or not resolved:
        return times
    return _with(times, times.bound, roof_ms(times) / time_ms)


def roof_ms(times: Verdict) -> float:
    """The least time that all the known limits allow."""
    return max(times.bandwidth_ms or 0, times.compute_ms or 0, times.overhead_ms or 0)


def rate(amount: int | None, time_ms: float | None) -> float | None:
    """In billions a second."""
    return amount / time_ms / 1e6 if amount is not None and time_ms else None


def _with(times: Verdict, bound: Bound, efficiency: float | None = None) -> Verdict:
    return Verdict(bound, efficiency, times.bandwidth_ms, times.compute_ms, times.overhead_ms, times.level)


def _usable(figure: float | None) -> bool:
    return figure is not None and 1e-12 < figure < 1e12
