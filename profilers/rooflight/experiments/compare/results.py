"""What comparing and sweeping yield. None is unknown."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from rooflight import units
from rooflight.analysis.results import Analysis
from rooflight.records.spec import RunSpec

Verdict = Literal["faster", "slower", "no clear difference"]


@dataclass(frozen=True)
class Change:
    """One run's latency against the first one's."""

    before_ms: float | None
    after_ms: float | None
    allowance: float  # the share by which the two could differ through drift and noise alone
    verdict: Verdict

    @property
    def ratio(self) -> float | None:
        return self.after_ms / self.before_ms if self.before_ms and self.after_ms else None

    def exceeds(self, percent: float) -> bool:
        """Whether the slowdown, less the allowance, is over `percent`."""
        return self.ratio is not None and (self.ratio - 1 - self.allowance) * 100 > percent

    def __str__(self) -> str:
        if self.ratio is None:
            return "no clear difference: a latency is unknown"
        times = f"{units.ms(self.before_ms)} to {units.ms(self.after_ms)}"
        return f"{self.verdict} ({times}, {self.ratio - 1:+.0%}; drift and noise allow {units.percent(self.allowance)})"


@dataclass(frozen=True)
class Side:
    """One run's kernels in a block. With none, the run spent no time there."""

    kernels: tuple[int, ...]
    time_ms: float | None
    ops: tuple[str, ...]
    providers: tuple[str, ...]
    compute_dtypes: tuple[str, ...]


@dataclass(frozen=True)
class Block:
    """The same work in every run, however each one fused it."""

    name: str
    sides: tuple[Side, ...]  # one for each run
    parts: tuple["Block", ...] = ()  # for a block of all the MatMuls, say, each of them

    def delta_ms(self, side: int = 1) -> float | None:
        before_ms, after_ms = self.sides[0].time_ms, self.sides[side].time_ms
        return None if before_ms is None or after_ms is None else after_ms - before_ms


@dataclass(frozen=True)
class Comparison:
    analyses: tuple[Analysis, ...]  # the first is the baseline
    names: tuple[str, ...]  # short, and different from each other
    changes: tuple[Change, ...]  # one for each run after the first
    interleaved: bool  # if so, `changes` comes from a race of its own, and not from the runs' latencies
    blocks: tuple[Block, ...]  # by pattern or op type, the largest difference first
    differences: tuple[str, ...]  # in placement and computed dtype
    warnings: tuple[str, ...]  # unlike conditions

    @property
    def headline(self) -> str:
        pairs = zip(self.names[1:], self.changes, strict=True)
        return " ".join(f"{name} against {self.names[0]}: {change}." for name, change in pairs)


@dataclass(frozen=True, eq=False)
class Cell:
    spec: RunSpec
    name: str  # what sets it apart in its sweep: "openvino, int8, sequence_length=128"
    analysis: Analysis | None = None
    error: str | None = None
    resumed: bool = False  # measured by an earlier sweep

    @property
    def latency_ms(self) -> float | None:
        return self.analysis.latency.median if self.analysis else None

    @property
    def output_error(self) -> float | None:
        accuracy = self.analysis.run.accuracy if self.analysis else None
        return accuracy.relative_l2 if accuracy else None


@dataclass(frozen=True)
class Sweep:
    cells: tuple[Cell, ...]

    @cached_property
    def front(self) -> tuple[Cell, ...]:
        """The cells that no other of the same size beats in both latency and error, quickest first."""
        known = [(c.latency_ms, c.output_error, c) for c in self.cells if c.latency_ms and c.output_error is not None]
        least_error: dict[str, float] = {}
        front = []
        for _, error, cell in sorted(known, key=lambda figures: figures[:2]):
            size = repr((cell.spec.dims, cell.spec.tokens))
            if size not in least_error or error < least_error[size]:
                least_error[size] = error
                front.append(cell)
        return tuple(front)
