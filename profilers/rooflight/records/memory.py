"""The memory that a model was measured to use."""

import msgspec

from rooflight.records.base import Record


class Arena(Record, frozen=True):
    """The runtime's own account of the pool that it takes tensors from. What it held after loading is left out."""

    needed_bytes: int  # the most that was in use at once in the first run, with kernels' scratch buffers
    held_after_first_run_bytes: int
    held_bytes: int  # after the last traced run
    in_use_bytes: dict[str, int] = msgspec.field(default_factory=dict)  # as each kernel of the first run ends, by name


class Memory(Record, frozen=True):
    """The resident memory of the process that ran the model. Its peak is `Run.peak_memory_bytes`."""

    after_load_bytes: int | None = None
    after_first_run_bytes: int | None = None
    untraced: bool = False  # these figures and the peak are of a plain session, with no tracer
    arena: Arena | None = None
