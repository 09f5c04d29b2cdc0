"""One executed unit of work, as it was measured."""

import math
from typing import Literal

import msgspec

from rooflight.records import elements
from rooflight.records.base import Record
from rooflight.records.graph import Attributes

Timing = Literal["kernel", "device", "isolated", "partition", "host"]
Added = Literal["layout", "copy", "cast", "quantize"]
ComputeDtype = Literal["fp64", "fp32", "fp16", "bf16", "fp8", "int8", "int32", "int64", "other"]

OPENVINO_DOMAIN = "openvino"  # of a kernel that is an OpenVINO layer; its op is the layer's type
ASCEND_DOMAIN = "ascend"  # of a kernel from msprof


class Tensor(Record, frozen=True):
    """An operand as it really was. Kernels that name the same tensor share its memory."""

    name: str  # "" where a trace does not tell
    dtype: str | None = None  # a name from rooflight.elements
    shape: tuple[int, ...] | None = None
    constant: bool = False
    data: tuple[int | float, ...] | None = None  # flat; only for a small tensor whose values are known

    @property
    def size(self) -> int | None:
        return None if self.shape is None else math.prod(self.shape)

    @property
    def nbytes(self) -> int | None:
        size, bits = self.size, elements.bits(self.dtype)
        return None if size is None or bits is None else -(-size * bits // 8)


class Kernel(Record, frozen=True):
    name: str  # unique in a run
    op: str  # the executed op type
    provider: str  # where it ran, spelled as in --provider
    timing: Timing
    samples_ms: tuple[float, ...]  # one per inference: exclusive, summed over calls, tracer included. () is unknown.

    domain: str = ""
    attributes: Attributes = msgspec.field(default_factory=dict)
    inputs: tuple[Tensor | None, ...] = ()  # None holds the place of an omitted one
    outputs: tuple[Tensor | None, ...] = ()
    operands_complete: bool = True  # False for a trace without its model, which omits pre-packed weights
    compute_dtype: ComputeDtype | None = None  # only where the runtime reports it

    # A stored kernel has only the runtime's hints in these two. `analysis.attribution` completes them on reading.
    source_nodes: tuple[str, ...] = ()  # names in the run's graph
    added: Added | None = None  # put in by the runtime or a dtype conversion, so it has no source

    calls: float = 1  # per inference; more in a Loop
    tracer_ms: float = 0  # the tracer's calibrated share of each sample
    resolution_ms: float = 0  # the shortest time that this way of measuring can tell from zero
    start_ms: float | None = None  # its first call's offset in one traced inference
    partition: str | None = None  # the opaque group that it belongs to in a normal session
    note: str | None = None  # why it fell back to the CPU, or why its time is unknown
    possible_partitions: tuple[str, ...] = ()  # in place of `partition`, where the runtime leaves several possible

    @property
    def partitions(self) -> tuple[str, ...]:
        """Every partition that it may belong to."""
        return (self.partition,) if self.partition else self.possible_partitions
