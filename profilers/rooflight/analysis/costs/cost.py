"""The bytes and FLOPs of one call of a kernel."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Cost:
    """A cost that is modelled from shapes and dtypes, not read from hardware counters. None means unknown."""

    reads: tuple[int | None, ...]  # bytes, one entry for each of the kernel's inputs
    writes: tuple[int | None, ...]  # bytes, one entry for each of its outputs
    flops: int | None
    how_bytes: str = ""  # explains the calculation, so that users can check it
    how_flops: str = ""
    aliases: tuple[tuple[int, int], ...] = ()  # (output, input) positions that are one buffer: views, shared caches
    inner_bytes: int = 0  # weights that are stored in the kernel itself and are not among its operands

    @property
    def traffic(self) -> tuple[int | None, ...]:
        """The bytes of each input, then of each output, then of any internal weights."""
        return self.reads + self.writes + ((self.inner_bytes,) if self.inner_bytes else ())

    @property
    def bytes(self) -> int | None:
        parts = self.traffic
        return sum(filter(None, parts)) if parts and None not in parts else None
