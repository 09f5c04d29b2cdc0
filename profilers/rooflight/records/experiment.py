"""What it shows to time one op alone. The verdict is derived from these times on reading."""

from rooflight.records.base import Record


class Timings(Record, frozen=True):
    """The op beside a plain streaming kernel with the same reads and writes. Both times are less `call_ms`."""

    op_ms: float
    stream_ms: float
    call_ms: float  # what a call that does nothing takes under this condition


class OpExperiment(Record, frozen=True):
    warm: Timings  # run again and again on the same buffers
    cold: Timings  # each run follows a sweep of the caches
    near_ms: float | None = None  # a slice of the op that fits a near cache, scaled to the whole op's bytes
    one_thread_ms: float | None = None  # warm, on one thread
    unfused_ms: float | None = None  # warm, as the separate ops that it fuses
    kernels: tuple[str, ...] = ()  # the kernels with this op and these shapes
