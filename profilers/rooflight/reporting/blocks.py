"""Filters a run's kernels as the user asked, and groups them into the blocks that charts and tables show."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from rooflight import units
from rooflight.analysis.groups import NO_LINE, Grouping, group_by, module_name, total
from rooflight.analysis.results import ABOVE_PEAK, Analysis, Category, Group, KernelResult
from rooflight.records.graph import Frame
from rooflight.reporting.palette import COLOURS

MARKS_PER_ROW = 100
_TIMING_FLAGS = {"isolated": "isolated", "partition": "partition", "host": "enqueue time"}


@dataclass(frozen=True)
class DisplayOptions:
    """The user's choice of grouping, filters and level of detail."""

    by: Grouping = "pattern"
    search: str = ""
    categories: tuple[Category, ...] = ()  # keep only kernels with one of these verdicts
    highlight: bool = False  # fade everything that is not bandwidth-bound
    rows: int = 12  # how many rows a bar chart shows; the remaining blocks are summed into one
    depth: int | None = None  # by module, sum everything beneath the modules at this depth

    @property
    def marks(self) -> int:
        """The maximum number of points, tiles or spans that a chart draws."""
        return self.rows * MARKS_PER_ROW


@dataclass(frozen=True)
class Block:
    """A group of kernels, with the caveats that must be shown next to its figures."""

    group: Group
    members: tuple[KernelResult, ...]
    contains_rotary: bool = False  # it has an attention kernel that applies rotary embedding internally

    @property
    def category(self) -> Category:
        return self.group.verdict.category

    @property
    def is_rotary(self) -> bool:
        return all(member.pattern == "rotary_embedding" for member in self.members)

    @property
    def is_named_rotary(self) -> bool:
        """Whether the name already says "rotary", so that a label need not repeat it."""
        return "rotary" in self.group.name.casefold()

    @property
    def code(self) -> str:
        """The text of the source line that all its kernels share, if they do."""
        line = self.line
        return line.code if line else ""

    @property
    def line(self) -> Frame | None:
        first = self.members[0].source
        return first if all(member.source == first for member in self.members) else None

    @property
    def module_class(self) -> str:
        """The class of the module that it is named after, if it is a module that has kernels of its own."""
        return next((each.module_class for each in self.members if module_name(each.module) == self.group.name), "")

    @cached_property
    def timings(self) -> set[str]:
        return {member.kernel.timing for member in self.members}

    @property
    def is_above_peak(self) -> bool:
        return (self.group.verdict.efficiency or 0) > ABOVE_PEAK

    @property
    def ceiling_gbps(self) -> float | None:
        """The peak bandwidth for this block, given which of its bytes are in cache and which are in DRAM."""
        minimum_ms = self.group.verdict.limits.bandwidth_ms
        return self.group.bytes / minimum_ms / 1e6 if self.group.bytes and minimum_ms else None

    @property
    def rate(self) -> str:
        """The achieved bandwidth as text, or the reason why there is none."""
        if self.group.gbps:
            return units.gbps(self.group.gbps)
        if "host" in self.timings:
            return "unknown: enqueue time"
        if self.group.bytes == 0:
            return "moves no data"
        return "too short to time" if self.group.time_ms == 0 else units.UNKNOWN

    @property
    def timing_flags(self) -> list[str]:
        """Labels for the times that were not measured kernel by kernel in a normal inference."""
        return [flag for timing, flag in _TIMING_FLAGS.items() if timing in self.timings]

    @property
    def flags(self) -> list[str]:
        return [*self.timing_flags, "above peak"] if self.is_above_peak else self.timing_flags


@dataclass(frozen=True)
class View:
    """A run with the user's grouping and filters applied. Every chart of a run is drawn from one."""

    analysis: Analysis
    display_options: DisplayOptions = DisplayOptions()

    @cached_property
    def kernels(self) -> Sequence[KernelResult]:
        words, categories = self.display_options.search.casefold().split(), self.display_options.categories
        kept = (kernel for kernel in self.analysis.kernels if not categories or kernel.verdict.category in categories)
        return [kernel for kernel in kept if kernel.counted and (not words or self._matches(kernel, words))]

    @cached_property
    def blocks(self) -> list[Block]:
        """The blocks, sorted with the slowest first."""
        groups = group_by(
            self.analysis,
            self.display_options.by,
            [kernel.index for kernel in self.kernels],
            self.display_options.depth,
        )
        return list(map(self.block, groups))

    def top(self) -> tuple[list[Block], list[Block]]:
        """Splits the blocks into those that get a chart row and the rest. Rotary embedding always gets a row."""
        shown, rest = self.blocks[: self.display_options.rows], self.blocks[self.display_options.rows :]
        if self.display_options.by != "pattern":
            return shown, rest
        return shown + [block for block in rest if block.is_rotary], [block for block in rest if not block.is_rotary]

    def block(self, group: Group) -> Block:
        members = tuple(self.analysis.kernels[index] for index in group.kernels)
        return Block(
            group,
            members,
            any(not self._nodes_with_built_in_rotary.isdisjoint(each.kernel.source_nodes) for each in members),
        )

    def alone(self, index: int) -> Block:
        """Returns a block that holds only the kernel at `index`."""
        return self.together(self.analysis.kernels[index].label, [index])

    def together(self, name: str, indices: Iterable[int]) -> Block:
        """Returns a block that holds the kernels at `indices`."""
        return self.block(total(name, [self.analysis.kernels[index] for index in indices], self.analysis.kernel_ms))

    def _matches(self, result: KernelResult, words: list[str]) -> bool:
        """Searches a kernel's own names, and the name of its row under every grouping."""
        kernel = result.kernel
        line = f"{result.source.location} {result.source.code}" if result.source else NO_LINE
        rows = (result.label, self._pattern_names.get(result.index, ""), module_name(result.module), line)
        origin = (result.pattern or "", result.module, result.module_class, *kernel.source_nodes)
        text = " ".join((kernel.name, kernel.op, kernel.provider, *rows, *origin)).casefold()
        return all(word in text for word in words)

    @cached_property
    def _pattern_names(self) -> dict[int, str]:
        totals = (pattern.total for pattern in self.analysis.patterns if not pattern.estimate)
        return {index: group.name for group in totals for index in group.kernels}

    @cached_property
    def _nodes_with_built_in_rotary(self) -> set[str]:
        inside = (
            pattern for pattern in self.analysis.patterns if pattern.form == "inside_attention" and pattern.estimate
        )
        return {node for pattern in inside for match in pattern.matches for node in match.nodes}


def time_by_category(kernels: Iterable[KernelResult]) -> dict[Category, float]:
    times = dict.fromkeys(COLOURS, 0.0)
    for kernel in kernels:
        times[kernel.verdict.category] += kernel.time_ms or 0
    return times


def main_category(kernels: Iterable[KernelResult]) -> Category:
    """Returns the category that accounts for most of these kernels' time."""
    times = time_by_category(kernels)
    return max(times, key=times.__getitem__) if any(times.values()) else "unknown"
