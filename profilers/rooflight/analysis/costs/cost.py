"""The work that one call of a kernel must do."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Cost:
    """Modelled from shapes and types, not counted by hardware. None is unknown."""

    reads: tuple[int | None, ...]  # bytes, one entry for each of the kernel's inputs
    writes: tuple[int | None, ...]  # bytes, one entry for each of its outputs
    flops: int | None
    how_bytes: str = ""  # the working, for users to check
    how_flops: str = ""
    aliases: tuple[tuple[int, int], ...] = ()  # (output, input) positions that are one buffer: views, shared caches
    inner_bytes: int = 0  # of weights that it holds itself, and so are no operand

    @property
    def traffic(self) -> tuple[int | None, ...]:
        """The reads, the writes, then any inner bytes."""
        return self.reads + self.writes + ((self.inner_bytes,) if self.inner_bytes else ())

    @property
    def bytes(self) -> int | None:
        parts = self.traffic
        return sum(filter(None, parts)) if parts and None not in parts else None
