"""What reading a run yields. None of it is stored, so old runs gain from better rules. None is unknown."""

from dataclasses import dataclass
from typing import Literal

from rooflight.analysis.costs.cost import Cost
from rooflight.analysis.patterns.match import Form, Kind, Match
from rooflight.records.kernel import ComputeDtype, Kernel
from rooflight.records.run import Run

Bound = Literal["bandwidth", "compute", "overhead", "unknown"]

FAR_BELOW_ROOF = 0.5  # an efficiency under which the named bound no longer explains the time
ABOVE_ROOF = 1.1  # and one over which the model or the ceiling must be wrong


@dataclass(frozen=True)
class Latency:
    median: float | None
    low: float | None  # the 95% interval of the median; unknown under 6 runs
    high: float | None
    p90: float | None


@dataclass(frozen=True)
class Verdict:
    """The least time that each limit allows. The largest names the bound."""

    bound: Bound = "unknown"
    efficiency: float | None = None  # the largest of the three times over the measured one; never clipped
    bandwidth_ms: float | None = None
    compute_ms: float | None = None
    overhead_ms: float | None = None
    level: str | None = None  # the memory level that takes most of `bandwidth_ms`


@dataclass(frozen=True)
class KernelResult:
    """Times, bytes and FLOPs are per inference; `cost` is per call."""

    index: int  # in Run.kernels and Analysis.kernels
    kernel: Kernel
    time_ms: float | None
    spread_ms: float | None  # the interquartile range of its samples
    unresolved: bool  # too short for the timer, so it has no GB/s
    compute_dtype: ComputeDtype
    stored_dtype: str | None  # the element type of its largest weight, or else of its largest input
    cost: Cost
    bytes: int | None
    flops: int | None
    gbps: float | None
    gflops: float | None
    verdict: Verdict
    levels: tuple[str | None, ...]  # the memory level of each input, then of each output
    pattern: Kind | None
    module: str  # "/model/layers.3/self_attn", or "" if the names tell nothing
    counted: bool = True  # False for a partition whose members were timed too: they count in its place


@dataclass(frozen=True)
class Group:
    """Several kernels as one block."""

    name: str
    kernels: tuple[int, ...]
    time_ms: float | None
    share: float | None  # of Analysis.kernel_ms
    bytes: int | None
    flops: int | None
    gbps: float | None
    gflops: float | None
    verdict: Verdict


@dataclass(frozen=True)
class PatternResult:
    """Every match of one kind and form."""

    kind: Kind
    form: Form
    matches: tuple[Match, ...]
    total: Group  # named for people: "Rotary embedding (decomposed)"
    fused_bytes: int | None = None  # what one fused pass a match would move
    estimate: bool = False  # the time is a difference between two replays, and lies inside other kernels' time


@dataclass(frozen=True)
class Analysis:
    run: Run
    latency: Latency
    kernels: tuple[KernelResult, ...]
    patterns: tuple[PatternResult, ...]
    kernel_ms: float  # the sum of the known kernel times
    unattributed_ms: float | None  # latency minus `kernel_ms`; may be negative
    bound_shares: dict[Bound, float]  # of `kernel_ms`, as are the next two
    costed_share: float | None  # has bytes and FLOPs
    traced_share: float | None  # has source nodes, or is marked as added
    conversion_ms: float  # spent in casts and in quantise and dequantise steps
    headline: str  # one plain sentence on what limits the model
    dtype_truth: str | None  # one plain sentence on what the dtype really did, where there is something to tell
    warnings: tuple[str, ...]  # the run's own, and those of the analysis

    def share(self, time_ms: float | None) -> float | None:
        """Of the kernel time."""
        return None if time_ms is None or not self.kernel_ms else time_ms / self.kernel_ms
