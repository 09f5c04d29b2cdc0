"""How fast a device can go, and under which conditions."""

from typing import Literal

import msgspec
from msgspec.structs import replace

from rooflight.records.base import Record

DRAM = "DRAM"


class MemoryLevel(Record, frozen=True):
    name: str  # L1, L2, L3 or DRAM. A cache that measures no faster than the next level is part of that one.
    gbps: float  # the best rate of any probe, which is the rate for reading
    capacity_bytes: int | None = None  # over all the cores in use; None for DRAM
    write_gbps: float | None = None  # the rate for writing; where it is unknown, `gbps` stands in
    one_thread_gbps: float | None = None  # the same two on one thread, if the run has several
    one_thread_write_gbps: float | None = None


class Ceilings(Record, frozen=True):
    """Whatever is absent is unknown."""

    levels: tuple[MemoryLevel, ...] = ()  # nearest first
    gflops: dict[str, float] = msgspec.field(default_factory=dict)  # by compute dtype
    dispatch_ms: float | None = None  # untraced time per node in a chain of trivial ones
    origin: Literal["measured", "given", "mixed"] = "measured"
    conditions: str = ""  # provider, device and threads, in words
    parallel_from_bytes: int | None = None  # a streaming kernel that moves less than this runs on one thread

    @property
    def dram_gbps(self) -> float | None:
        return next((level.gbps for level in self.levels if level.name == DRAM), None)

    def overridden(self, dram_gbps: float | None, gflops: float | None) -> "Ceilings":
        """Gives these ceilings with the user's own figures in place of ours."""
        if dram_gbps is None and gflops is None:
            return self
        levels = self.levels
        if dram_gbps is not None:
            levels = (*(level for level in levels if level.name != DRAM), MemoryLevel(DRAM, dram_gbps))
        peaks = self.gflops if gflops is None else {**self.gflops, "fp32": gflops}
        return replace(self, levels=levels, gflops=peaks, origin="mixed" if self.levels or self.gflops else "given")
