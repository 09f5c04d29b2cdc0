"""Reads ONNX Runtime's profile: a JSON list of events, each written when its span ends."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Annotated

import msgspec

from rooflight.records import elements
from rooflight.records.kernel import Tensor

KERNEL_SUFFIX = "_kernel_time"
_NO_SHAPES = msgspec.Raw(b"[]")
_Size = Annotated[int, msgspec.Meta(ge=0, le=2**62)]


class Arguments(msgspec.Struct, gc=False):
    """Holds an event's `args`. Its size fields are not read: they omit pre-packed weights and count whole tables."""

    op_name: str = ""
    provider: str = ""
    node_index: str | int = ""
    input_type_shape: msgspec.Raw = _NO_SHAPES  # decoded for one call of each kernel only
    output_type_shape: msgspec.Raw = _NO_SHAPES
    graph_index: str | int = ""  # the node's index, in older traces
    parent_name: str = ""  # of a CUDA kernel
    parent_ort_event_name: str = ""  # this field and the next two describe an OpenVINO layer
    ov_node_type: str = ""
    ov_status: str = ""
    mem_bytes_in_use: str | int = 0  # this field and the rest describe the arena, after the node has run
    mem_in_use_delta: str | int = 0
    mem_in_use_peak: str | int = 0
    mem_arena_held: str | int = 0
    mem_arena_held_delta: str | int = 0


class Event(msgspec.Struct, gc=False):
    cat: str = ""
    name: str = ""
    ts: float = 0  # µs
    dur: float = 0
    args: Arguments = msgspec.field(default_factory=Arguments)
    tid: int | str = 0
    device_us: float | None = None  # not in the file: the sum of the device events that a node launched

    @property
    def is_node(self) -> bool:
        return self.cat == "Node" and self.name.endswith(KERNEL_SUFFIX)


@dataclass
class Inference:
    start_us: float
    duration_us: float
    nodes: list[Event]


@dataclass
class Trace:
    inferences: list[Inference] = field(default_factory=list)  # complete ones only
    unfinished: list[Event] = field(default_factory=list)  # the nodes of an inference that the trace ends in
    load_ms: float | None = None
    compile_ms: float | None = None
    truncated: bool = False


def parse_trace(data: bytes) -> Trace:
    return group_by_inference(decode_events(data))


def decode_events(data: bytes) -> list[Event]:
    return msgspec.json.decode(data, type=list[Event])


def group_by_inference(events: Iterable[Event]) -> Trace:
    """Groups node events into inferences, and picks out the load and compile times."""
    trace = Trace()
    nodes: list[Event] = []
    for event in events:
        if event.is_node:
            nodes.append(event)
        elif event.name == "model_run":
            trace.inferences.append(Inference(event.ts, event.dur, nodes))
            nodes = []
        elif event.name.startswith("model_loading"):
            trace.load_ms = event.dur / 1000
        elif event.name == "session_initialization":
            trace.compile_ms = event.dur / 1000
        elif event.name == "profile_truncated":
            trace.truncated = True
    trace.unfinished = nodes
    return trace


def parse_operands(listed: msgspec.Raw) -> list[Tensor]:
    """Parses a list of types and shapes. The runtime leaves out omitted inputs, pre-packed weights and sequences."""
    entries = msgspec.json.decode(listed, type=list[dict[str, tuple[_Size, ...]]], strict=False)
    return [Tensor("", elements.from_spelling(dtype), shape) for entry in entries for dtype, shape in entry.items()]
