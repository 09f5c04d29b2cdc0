"""What a worker reports of a compiled model's layers and their times."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Layer:
    """A node of the executed graph."""

    name: str
    id: str  # unique, which a name need not be
    type: str
    primitive: str
    precision: str
    order: int
    originals: str  # the model's nodes that OpenVINO fused into it, separated by commas
    inputs: list[tuple[str, int]]  # the id and the port of the layer that gives each
    outputs: list[tuple[str, list[int] | None]]  # the element type and shape of each
    mean_us: int | None = None  # over every run so far, if it is counted and has run


@dataclass(frozen=True)
class Counter:
    """An executed layer, as an infer request lists it."""

    name: str
    type: str
    primitive: str
    time_us: float


@dataclass(frozen=True)
class ModelTensor:
    name: str
    dtype: str
    shape: list[int]


@dataclass(frozen=True)
class Reading:
    runs: int
    counters_us: dict[str, float]  # by the layer's name
    graph_means_us: dict[str, float] = field(default_factory=dict)  # on a GPU, by the layer's place in the order


@dataclass(frozen=True)
class Counted:
    layers: list[Layer]  # none on an NPU, whose executed graph has only inputs and outputs
    readings: list[Reading]
    counters: list[Counter] = field(default_factory=list)  # as last read
    tensors: list[ModelTensor] = field(default_factory=list)  # none on the CPU, whose graph has every operand
