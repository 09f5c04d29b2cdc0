"""What an experiment finds. None is unknown."""

from dataclasses import dataclass

from rooflight.analysis.results import Bound

MOST_RATIO = 1.5  # bandwidth is the limit if the op takes at most this many times a copy of its bytes


@dataclass(frozen=True)
class Trial:
    """The op beside a plain copy of the same bytes. Both times are medians, less `call_ms`."""

    condition: str  # "in cache" (or that it is too large for that), or "out of cache"
    op_ms: float
    copy_ms: float
    call_ms: float  # what a call that does nothing takes under this condition
    ratio: float | None  # op over copy; unknown if they are lost in the cost of the call


@dataclass(frozen=True)
class Confirmation:
    subject: str  # for people: "MatMul 'fc1'", "Rotary embedding (decomposed)"
    kernels: tuple[int, ...]  # those replayed: one instance, where the choice held several
    bytes: int  # that one call moves, and so does the copy
    bound: Bound  # the verdict under test
    trials: tuple[Trial, ...]
    deciding: str  # the condition that holds in the model
    confirmed: bool  # bandwidth is the limit
    supports_verdict: bool | None
    text: str  # the finding, in a sentence or two
