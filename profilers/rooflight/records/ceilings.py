"""How fast a device can go, and under which conditions."""

from typing import Literal

import msgspec

from rooflight.records.base import Record

DRAM = "DRAM"


class MemoryLevel(Record, frozen=True):
    name: str  # L1, L2, L3 or DRAM
    gbps: float
    capacity_bytes: int | None = None  # over all the cores in use; None for DRAM


class Ceilings(Record, frozen=True):
    """Whatever is absent is unknown."""

    levels: tuple[MemoryLevel, ...] = ()  # nearest first
    gflops: dict[str, float] = msgspec.field(default_factory=dict)  # by compute dtype
    dispatch_ms: float | None = None  # untraced time per node in a chain of trivial ones
    origin: Literal["measured", "given", "mixed"] = "measured"
    conditions: str = ""  # provider, device and threads, in words

    @property
    def dram_gbps(self) -> float | None:
        return next((level.gbps for level in self.levels if level.name == DRAM), None)

    def overridden(self, dram_gbps: float | None, gflops: float | None) -> "Ceilings":
        """These ceilings with the user's own figures in place of ours."""
        if dram_gbps is None and gflops is None:
            return self
        levels = self.levels
        if dram_gbps is not None:
            levels = (*(level for level in levels if level.name != DRAM), MemoryLevel(DRAM, dram_gbps))
        peaks = self.gflops if gflops is None else {**self.gflops, "fp32": gflops}
        origin: Literal["given", "mixed"] = "mixed" if self.levels or self.gflops else "given"
        return Ceilings(levels, peaks, self.dispatch_ms, origin, self.conditions)
