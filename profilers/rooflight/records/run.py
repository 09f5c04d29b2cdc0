"""Everything that was measured of one model."""

import secrets
from datetime import UTC, datetime
from typing import Literal

import msgspec

from rooflight.records.base import Record
from rooflight.records.ceilings import Ceilings
from rooflight.records.diagnostics import Diagnostic
from rooflight.records.experiment import OpExperiment
from rooflight.records.graph import Graph
from rooflight.records.kernel import Kernel, Tensor
from rooflight.records.memory import Memory
from rooflight.records.spec import Phase, RunSpec

# A shape is the user's, a sample's, fixed by the model, or in some part a guess.
ShapeOrigin = Literal["given", "preset", "guessed"]


class ModelInfo(Record, frozen=True):
    name: str  # for display
    fingerprint: str = ""  # of its structure, so equal for two runs of one model
    weight_bytes: int | None = None
    checksum: str = ""  # the CRC-32 of its files, weights included; older runs have none


class InputInfo(Record, frozen=True):
    name: str
    dtype: str
    shape: tuple[int, ...]
    origin: ShapeOrigin
    values: str = ""  # in words: "all ones", "random indices under 30522", "from inputs.npz"


class Decoding(Record, frozen=True):
    """What a decoder was asked to do."""

    phase: Phase
    new_tokens: int
    cached_tokens: int
    batch: int = 1


class ProviderInfo(Record, frozen=True):
    requested: str
    used: str
    device: str | None = None
    runtime: str | None = None  # with its version
    threads: int | None = None
    caveats: tuple[str, ...] = ()  # shown beside the provider's name: "software adapter", "under Wine"


class Conversion(Record, frozen=True):
    """What was done to the model to give it the requested dtype."""

    requested: str = "as-is"
    stored: str | None = None  # the element type that holds most of the weights afterwards
    converted_nodes: int = 0
    label: str = ""  # the recipe in a phrase, or why nothing changed
    notes: tuple[str, ...] = ()
    path: str | None = None  # of the converted model, while the cache keeps it


class Accuracy(Record, frozen=True):
    """Outputs against those of the model as given, over all the held-out samples together."""

    relative_l2: float | None = None
    max_abs: float | None = None
    cosine: float | None = None
    non_finite: int = 0  # NaN and Inf that the reference does not have
    note: str = ""  # why they are not comparable, or what to bear in mind
    metric: str = "l2"  # a metric's name, or "function"
    error: float | None = None  # by `metric`
    worst_error: float | None = None  # by `metric`, on the sample that is furthest off
    worst_sample: str | None = None
    top1: float | None = None  # the share of rows of scores whose best class is the same
    samples: int | None = None
    from_real_data: bool | None = None

    @property
    def output_error(self) -> float | None:
        """Returns the error by the run's metric. A run of an earlier release has only its relative L2."""
        return self.relative_l2 if self.metric == "l2" else self.error


class Environment(Record, frozen=True):
    system: str
    cpu: str
    cores: int | None
    memory_bytes: int
    python: str
    rooflight: str


class Startup(Record, frozen=True):
    load_ms: float | None = None
    compile_ms: float | None = None
    first_run_ms: float | None = None
    cached_compile_ms: float | None = None  # a second start, from the provider's compile cache
    cached_first_run_ms: float | None = None  # some providers compile in the first run


class RotaryProbe(Record, frozen=True):
    """One attention node replayed with and without its built-in rotary embedding."""

    nodes: tuple[str, ...]  # the source nodes of the same shape that it stands for
    with_ms: tuple[float, ...]
    without_ms: tuple[float, ...]  # interleaved with `with_ms`, so the two pair up


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def _new_id() -> str:
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"


class Run(Record, frozen=True):
    spec: RunSpec
    model: ModelInfo
    provider: ProviderInfo
    kernels: tuple[Kernel, ...]  # in the order of execution
    latencies_ms: tuple[float, ...]  # untraced, after warm-up; none in an imported trace

    id: str = msgspec.field(default_factory=_new_id)
    created: str = msgspec.field(default_factory=_now)
    label: str = ""  # the user's name for it
    imported_from: str | None = None  # the trace's file name, for a run that was recorded elsewhere

    graph: Graph = msgspec.field(default_factory=Graph)  # the model as given, before any dtype conversion
    inputs: tuple[InputInfo, ...] = ()
    model_tensors: tuple[Tensor, ...] = ()  # the graph's values at these inputs, if the kernels lack operands
    decoding: Decoding | None = None
    other_phase: str | None = None  # the id of the run that was made with it, for a decoder's other phase
    conversion: Conversion = Conversion()
    accuracy: Accuracy | None = None
    environment: Environment | None = None
    startup: Startup = Startup()
    ceilings: Ceilings = msgspec.field(default_factory=Ceilings)
    rotary_probes: tuple[RotaryProbe, ...] = ()
    experiments: tuple[OpExperiment, ...] = ()
    denormal_weights: dict[str, float] = msgspec.field(default_factory=dict)  # the share of each that is denormal
    peak_memory_bytes: int | None = None  # of the worker
    memory: Memory = Memory()
    warnings: tuple[Diagnostic, ...] = ()

    @property
    def was_disturbed(self) -> bool:
        """Tells whether other programs ran during the measurement, so that its times may be too long."""
        return any(warning.code == "machine-busy" for warning in self.warnings)
