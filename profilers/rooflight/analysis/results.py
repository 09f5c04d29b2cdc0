"""What reading a run yields. None of it is stored, so old runs gain from better rules. None is unknown."""

from dataclasses import dataclass, field
from typing import Literal

from rooflight.analysis.costs.cost import Cost
from rooflight.analysis.patterns.match import Form, Kind, Match
from rooflight.records.diagnostics import Diagnostic
from rooflight.records.experiment import OpExperiment
from rooflight.records.graph import Frame, Stack
from rooflight.records.kernel import ComputeDtype, Kernel, Tensor
from rooflight.records.run import Run

Bound = Literal["bandwidth", "compute", "overhead", "unknown"]

Category = Literal["bandwidth", "compute", "slow", "overhead", "unknown"]  # a bound, with slow kernels set apart
Evidence = Literal["modelled", "measured"]
CATEGORIES: tuple[Category, ...] = ("bandwidth", "compute", "slow", "overhead", "unknown")
ABOVE_PEAK = 1.1  # over this efficiency, the cost model or the ceiling must be wrong


@dataclass(frozen=True)
class Latency:
    median: float | None
    low: float | None  # the 95% interval of the median; unknown under 6 runs
    high: float | None
    p90: float | None
    p99: float | None = None  # unknown under 100 runs


@dataclass(frozen=True)
class Limits:
    """The shortest time that each of the machine's limits allows, per inference."""

    bandwidth_ms: float | None = None  # its reads and writes at the peak rates of the levels that hold them
    memory_ms: float | None = None  # the same on the threads that a plain streaming kernel of its size gets
    dram_ms: float | None = None  # and the same again, were all its bytes in DRAM
    compute_ms: float | None = None
    overhead_ms: float | None = None
    level: str | None = None  # the memory level that takes most of `bandwidth_ms`
    calls: float = 1
    complete: bool = False  # no limit that could be the largest is unknown
    lacks_peak: bool = False  # all is known but the FLOP peak of its dtype

    @property
    def best_ms(self) -> float:
        """The shortest time that all the known limits allow."""
        return max(self.bandwidth_ms or 0, self.compute_ms or 0, self.overhead_ms or 0)


@dataclass(frozen=True)
class Verdict:
    bound: Bound = "unknown"
    efficiency: float | None = None  # the best possible time over the measured one; never clipped
    limits: Limits = Limits()
    slow_kernel: bool = False  # far under every peak, held back by its own code; its bound is "compute"
    evidence: Evidence = "modelled"  # "measured" if an experiment settled it
    # A paced kernel is judged on this, its time with no pause between calls. Its efficiency is of its paced time.
    back_to_back_ms: float | None = None

    @property
    def category(self) -> Category:
        return "slow" if self.slow_kernel else self.bound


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
    flops: int | None  # the model's own work
    executed_flops: int | None  # with the channels that the runtime added as padding
    gbps: float | None
    gflops: float | None
    verdict: Verdict
    levels: tuple[str | None, ...]  # the memory level of each input, then of each output
    pattern: Kind | None
    module: str  # "/model/layers.3/self_attn", or "" if the model does not tell
    module_class: str  # "LlamaAttention", or ""
    source: Frame | None  # the line of `stack` that a user would edit
    stack: Stack
    label: str  # "layers.3.self_attn.q_proj · MatMul"; no two kernels of a run share one
    counted: bool = True  # False for a partition whose members were timed too: they count in its place
    experiment: OpExperiment | None = None


@dataclass(frozen=True)
class Group:
    """Several kernels, summed."""

    name: str
    kernels: tuple[int, ...]
    time_ms: float | None
    share: float | None  # of Analysis.kernel_ms
    bytes: int | None
    flops: int | None
    gbps: float | None
    gflops: float | None
    verdict: Verdict
    time_by_category: dict[Category, float] = field(default_factory=dict)  # in ms; only those that have any


@dataclass(frozen=True)
class PatternResult:
    """Every match of one kind and form."""

    kind: Kind
    form: Form
    matches: tuple[Match, ...]
    total: Group  # named for people: "Rotary embedding (unfused)"
    fused_bytes: int | None = None  # what one fused pass a match would move
    estimate: bool = False  # the time is a difference between two replays, and lies inside other kernels' time
    runs_fused: bool = False  # whatever its form in the model


@dataclass(frozen=True)
class Analysis:
    run: Run
    latency: Latency
    kernels: tuple[KernelResult, ...]
    patterns: tuple[PatternResult, ...]
    outputs: tuple[Tensor, ...]  # the model's, with the shapes that they had in this run
    kernel_ms: float  # the sum of the known kernel times
    unattributed_ms: float | None  # latency minus `kernel_ms`; may be negative
    category_shares: dict[Category, float]  # of `kernel_ms`, as are the next two
    costed_share: float | None  # has bytes and FLOPs
    traced_share: float | None  # has source nodes, or is marked as added
    conversion_ms: float  # spent in casts and in quantise and dequantise steps
    headline: str  # one plain sentence on what limits the model
    dtype_truth: str | None  # one plain sentence on what the dtype really did, where there is something to tell
    warnings: tuple[Diagnostic, ...]  # the run's own, and those of the analysis
    back_to_back: "Analysis | None" = None  # of a paced run: the same kernels, timed with no pause between calls

    def share(self, time_ms: float | None) -> float | None:
        """Gives a time as a share of the kernel time."""
        return None if time_ms is None or not self.kernel_ms else time_ms / self.kernel_ms
