"""The results of comparisons and sweeps. None means unknown."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from rooflight import units
from rooflight.analysis.results import Analysis
from rooflight.experiments.compare.run_warnings import warnings_of_runs
from rooflight.records.diagnostics import Diagnostic
from rooflight.records.spec import RunSpec

Verdict = Literal["faster", "slower", "no clear difference"]
Basis = Literal["latency", "kernel time"]
Outcome = Literal["passed", "failed", "inconclusive"]


@dataclass(frozen=True)
class Change:
    """How one run's latency compares with the baseline's."""

    before_ms: float | None
    after_ms: float | None
    allowance: float  # the fraction by which the two could differ through drift and noise alone
    verdict: Verdict
    interleaved: bool = False  # if so, the allowance is a measured 95% interval; if not, it is mostly an assumed drift
    basis: Basis = "latency"  # An imported trace has no latency, so the sums of kernel times are compared instead.

    @property
    def ratio(self) -> float | None:
        return self.after_ms / self.before_ms if self.before_ms and self.after_ms else None

    def exceeds(self, percent: float, drift: float = 1) -> bool:
        """Tells whether the slowdown minus the allowance is over `percent`, once divided by any known `drift`."""
        return self.ratio is not None and (self.ratio / drift - 1 - self.allowance) * 100 > percent

    def is_within(self, percent: float, drift: float = 1) -> bool:
        """Tells whether the slowdown is at most `percent`, even at the slow end of its range."""
        return self.ratio is not None and (self.ratio * drift * (1 + self.allowance) - 1) * 100 <= percent

    def __str__(self) -> str:
        """Reads "1.48× faster (95% interval 1.08× to 2.03×), from 44.4 ms to 30.0 ms"."""
        if self.ratio is None:
            return "cannot be compared, as a time is unknown"
        margin = 1 + self.allowance
        if self.verdict == "no clear difference":
            summary: str = self.verdict
            span = f"{_factor(self.ratio * margin)} slower to {_factor(margin / self.ratio)} faster"
        else:
            factor = max(self.ratio, 1 / self.ratio)
            summary = f"{_factor(factor)} {self.verdict}"
            span = f"{_factor(factor / margin)} to {_factor(factor * margin)}"
        uncertainty = f"95% interval {span}" if self.interleaved else f"{span} allowing for drift"
        if self.basis == "kernel time":
            summary += " in kernel time"
        return f"{summary} ({uncertainty}), from {units.ms(self.before_ms)} to {units.ms(self.after_ms)}"


def _factor(value: float) -> str:
    return f"{units.number(value)}×"


@dataclass(frozen=True)
class Side:
    """One run's kernels in a block. A side with no kernels took no time."""

    kernels: tuple[int, ...]
    time_ms: float | None
    ops: tuple[str, ...]
    providers: tuple[str, ...]
    compute_dtypes: tuple[str, ...]


@dataclass(frozen=True)
class Block:
    """The same work in every run, however each run fused it."""

    name: str
    sides: tuple[Side, ...]  # one for each run
    parts: tuple["Block", ...] = ()  # the individual instances, such as each MatMul in the block of all MatMuls

    def delta_ms(self, side: int = 1) -> float | None:
        before_ms, after_ms = self.sides[0].time_ms, self.sides[side].time_ms
        return None if before_ms is None or after_ms is None else after_ms - before_ms


@dataclass(frozen=True)
class FailedSide:
    """A side that could not be measured, and that the comparison therefore leaves out."""

    name: str  # "model.onnx, openvino, int4"
    error: Diagnostic


@dataclass(frozen=True)
class Check:
    """One side against one limit."""

    side: str
    subject: Literal["speed", "outputs", "measurement"]
    outcome: Outcome
    reason: str
    value: float | None = None  # the ratio of the latencies, or the output error
    limit: float | None = None  # in the same terms


@dataclass(frozen=True)
class Gate:
    checks: tuple[Check, ...]

    @property
    def outcome(self) -> Outcome:
        outcomes = {check.outcome for check in self.checks}
        if "failed" in outcomes:
            return "failed"
        return "inconclusive" if "inconclusive" in outcomes else "passed"

    @property
    def headline(self) -> str:
        return "The gate is inconclusive." if self.outcome == "inconclusive" else f"The gate {self.outcome}."


@dataclass(frozen=True)
class Comparison:
    analyses: tuple[Analysis, ...]  # the first is the baseline
    names: tuple[str, ...]  # short, and different from each other
    changes: tuple[Change, ...]  # one for each run after the first
    interleaved: bool  # if so, `changes` comes from a separate A/B benchmark and not from the runs' latencies
    blocks: tuple[Block, ...]  # by pattern or op type, the largest difference first
    differences: tuple[str, ...]  # blocks whose provider or compute dtype changed
    warnings: tuple[Diagnostic, ...]  # reasons why the runs may not be comparable
    failures: tuple[FailedSide, ...] = ()  # Each is among the warnings too.
    gate: Gate | None = None  # if limits were set
    id: str = ""  # in the history

    @property
    def sentences(self) -> list[str]:
        """One for each run after the first."""
        pairs = zip(self.names[1:], self.changes, strict=True)
        return [f"{name} against {self.names[0]}: {change}." for name, change in pairs]

    @property
    def headline(self) -> str:
        return " ".join(self.sentences)

    @property
    def spans_machines(self) -> bool:
        """Tells whether the sides were measured on different members of a lab, or on one and here."""
        return len({analysis.run.spec.on for analysis in self.analyses}) > 1

    @property
    def method(self) -> str:
        """Says how the sides were timed, and what follows from that."""
        if self.interleaved:
            interval_ms, *others = {analysis.run.spec.interval_ms for analysis in self.analyses}
            pace = f", at one call every {units.ms(interval_ms)}" if interval_ms and not others else ""
            return f"The sides took turns on the same machine{pace}, so that its drift fell on all alike."
        if self.changes[0].basis == "kernel time":
            return (
                "An imported trace has no latency, so the sums of the kernel times are compared. They were recorded at "
                "different times, so the range is a wide allowance for drift and not a confidence interval."
            )
        if self.spans_machines:
            return (
                "These runs were measured on different machines, so they were not interleaved. The range is a wide "
                "allowance for each machine's drift and not a confidence interval."
            )
        return (
            "These runs were measured at different times, so the range is a wide allowance for drift and not a "
            "confidence interval. To detect smaller differences, measure the models now, interleaved."
        )


@dataclass(frozen=True, eq=False)
class Cell:
    """One combination of settings in a sweep, with its analysis or the reason why it failed."""

    spec: RunSpec
    name: str  # the settings that identify it in its sweep: "openvino, int8, sequence_length=128"
    analysis: Analysis | None = None
    error: str | None = None
    resumed: bool = False  # measured by an earlier sweep

    @property
    def latency_ms(self) -> float | None:
        return self.analysis.latency.median if self.analysis else None

    @property
    def machine(self) -> str | None:
        """The lab's member that measured it, or else where it was meant to be measured. None is this machine."""
        return self.analysis.run.spec.on if self.analysis else self.spec.on

    @property
    def disturbed(self) -> bool:
        return bool(self.analysis and self.analysis.run.was_disturbed)

    @property
    def output_error(self) -> float | None:
        accuracy = self.analysis.run.accuracy if self.analysis else None
        return accuracy.output_error if accuracy else None


@dataclass(frozen=True, eq=False)
class Sweep:
    cells: tuple[Cell, ...]
    skipped: int = 0  # how many more cells there would have been, had it not been cancelled
    id: str = ""  # in the history
    own_warnings: tuple[Diagnostic, ...] = ()

    @property
    def warnings(self) -> tuple[Diagnostic, ...]:
        """The sweep's own warnings, and then its runs', each said once with the cells that it applies to."""
        runs = {cell.name: cell.analysis.run for cell in self.cells if cell.analysis}
        return (*self.own_warnings, *warnings_of_runs(runs, "Every cell"))

    @cached_property
    def front(self) -> tuple[Cell, ...]:
        """The Pareto-optimal cells, fastest first: no cell of the same input size is both faster and more accurate."""
        known = [(c.latency_ms, c.output_error, c) for c in self.cells if c.latency_ms and c.output_error is not None]
        lowest_error: dict[str, float] = {}
        front = []
        for _, error, cell in sorted(known, key=lambda figures: figures[:2]):
            size = repr((cell.spec.dims, cell.spec.tokens))
            if size not in lowest_error or error < lowest_error[size]:
                lowest_error[size] = error
                front.append(cell)
        return tuple(front)
