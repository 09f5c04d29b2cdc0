"""What confirming a verdict finds. None is unknown."""

from dataclasses import dataclass

from rooflight.analysis.results import Bound


@dataclass(frozen=True)
class Trial:
    """The op beside a plain streaming kernel with the same reads and writes. Both times are medians, less `call_ms`."""

    condition: str  # "in cache" (or that it is too large for that), or "out of cache"
    op_ms: float
    copy_ms: float
    call_ms: float  # what a call that does nothing takes under this condition
    ratio: float | None  # op over copy; unknown if they are lost in the cost of the call


@dataclass(frozen=True)
class Member:
    """One kernel of the subject, under the condition that holds in the model."""

    kernel: str
    op: str
    share: float | None  # of the subject's time in the model
    ratio: float | None
    near_speedup: float  # when its data is as near as it can be made
    bandwidth_bound: bool | None


@dataclass(frozen=True)
class Confirmation:
    subject: str  # for people: "MatMul 'fc1'", "Rotary embedding (unfused)"
    kernels: tuple[int, ...]  # those replayed: one instance, where the choice held several
    bytes: int  # that one call moves, and so does the copy
    bound: Bound  # the verdict under test
    trials: tuple[Trial, ...]  # summed over the members
    deciding: str  # the condition that holds in the model
    confirmed: bool  # bandwidth is the limit
    supports_verdict: bool | None  # None if the experiment cannot tell
    text: str  # the finding, in a sentence or two
    members: tuple[Member, ...] = ()
    warnings: tuple[str, ...] = ()  # those of its run, which the verdict under test rests on
    id: str = ""  # in the history
