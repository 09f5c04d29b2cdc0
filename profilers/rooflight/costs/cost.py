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

    @property
    def bytes(self) -> int | None:
        known = [part for part in (*self.reads, *self.writes) if part is not None]
        return sum(known) if known and len(known) == len(self.reads) + len(self.writes) else None
