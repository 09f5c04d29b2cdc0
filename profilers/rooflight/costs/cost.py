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

    @property
    def bytes(self) -> int | None:
        parts = (*self.reads, *self.writes)
        return sum(filter(None, parts)) if parts and None not in parts else None
