"""The kernels that a user chose to see, grouped into the blocks that charts and tables show."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from rooflight import units
from rooflight.analysis.groups import Grouping, group_by, total
from rooflight.analysis.results import ABOVE_ROOF, Analysis, Bound, Group, KernelResult
from rooflight.reporting.palette import COLOURS

MARKS_PER_ROW = 100


@dataclass(frozen=True)
class Lens:
    """How to look at a run."""

    by: Grouping = "pattern"
    search: str = ""
    bounds: tuple[Bound, ...] = ()  # keep only kernels with one of these verdicts
    highlight: bool = False  # fade all that is not bandwidth-bound
    rows: int = 12  # of a bar chart; the rest is summed

    @property
    def marks(self) -> int:
        """The most points, tiles or spans that a chart draws."""
        return self.rows * MARKS_PER_ROW


@dataclass(frozen=True)
class Block:
    """A group, with what must be said beside its figures."""

    group: Group
    members: tuple[KernelResult, ...]
    holds_rotary: bool = False  # attention that does its rotary embedding itself

    @property
    def bound(self) -> Bound:
        return self.group.verdict.bound

    @property
    def rotary(self) -> bool:
        return all(member.pattern == "rotary_embedding" for member in self.members)

    @cached_property
    def timings(self) -> set[str]:
        return {member.kernel.timing for member in self.members}

    @property
    def above_roof(self) -> bool:
        return (self.group.verdict.efficiency or 0) > ABOVE_ROOF

    @property
    def ceiling_gbps(self) -> float | None:
        """The speed that its own mix of caches and DRAM allows."""
        least_ms = self.group.verdict.bandwidth_ms
        return self.group.bytes / least_ms / 1e6 if self.group.bytes and least_ms else None

    @property
    def rate(self) -> str:
        """Its GB/s, or why it has none."""
        if self.group.gbps:
            return units.gbps(self.group.gbps)
        if "host" in self.timings:
            return "unknown: enqueue time"
        if self.group.bytes == 0:
            return "moves nothing"
        return "too short to time" if self.group.time_ms == 0 else units.UNKNOWN

    @property
    def flags(self) -> list[str]:
        named = {"isolated": "isolated", "partition": "partition", "host": "enqueue time"}
        flags = [word for timing, word in named.items() if timing in self.timings]
        return [*flags, "above its roof"] if self.above_roof else flags


@dataclass(frozen=True)
class View:
    """A run through a lens: what every chart of a run is drawn from."""

    analysis: Analysis
    lens: Lens = Lens()

    @cached_property
    def kernels(self) -> Sequence[KernelResult]:
        words, bounds = self.lens.search.casefold().split(), self.lens.bounds
        kept = (kernel for kernel in self.analysis.kernels if not bounds or kernel.verdict.bound in bounds)
        return [kernel for kernel in kept if kernel.counted and (not words or _mentions(kernel, words))]

    @cached_property
    def blocks(self) -> list[Block]:
        """Slowest first."""
        groups = group_by(self.analysis, self.lens.by, [kernel.index for kernel in self.kernels])
        return list(map(self.block, groups))

    def top(self) -> tuple[list[Block], list[Block]]:
        """The blocks that get a row, and the rest. Rotary embedding as a whole always gets one."""
        shown, rest = self.blocks[: self.lens.rows], self.blocks[self.lens.rows :]
        if self.lens.by != "pattern":
            return shown, rest
        return shown + [block for block in rest if block.rotary], [block for block in rest if not block.rotary]

    def block(self, group: Group) -> Block:
        members = tuple(self.analysis.kernels[index] for index in group.kernels)
        return Block(group, members, any(not self._rotating.isdisjoint(each.kernel.source_nodes) for each in members))

    def alone(self, index: int) -> Block:
        result = self.analysis.kernels[index]
        return self.block(total(result.kernel.name, [result], self.analysis.kernel_ms))

    @cached_property
    def _rotating(self) -> set[str]:
        inside = (
            pattern for pattern in self.analysis.patterns if pattern.form == "inside_attention" and pattern.estimate
        )
        return {node for pattern in inside for match in pattern.matches for node in match.nodes}


def time_by_bound(kernels: Iterable[KernelResult]) -> dict[Bound, float]:
    times = dict.fromkeys(COLOURS, 0.0)
    for kernel in kernels:
        times[kernel.verdict.bound] += kernel.time_ms or 0
    return times


def main_bound(kernels: Iterable[KernelResult]) -> Bound:
    """The verdict that holds most of these kernels' time."""
    times = time_by_bound(kernels)
    return max(times, key=times.__getitem__) if any(times.values()) else "unknown"


def _mentions(result: KernelResult, words: list[str]) -> bool:
    kernel = result.kernel
    text = " ".join(
        (kernel.name, kernel.op, kernel.provider, result.module, result.pattern or "", *kernel.source_nodes)
    )
    return all(word in text.casefold() for word in words)
