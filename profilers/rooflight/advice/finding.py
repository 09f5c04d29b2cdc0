"""One piece of advice."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    id: str  # of the rule
    title: str
    text: str  # the evidence and the remedy, in a sentence or two
    recoverable_ms: float
    share: float | None  # of the latency
    kernels: tuple[int, ...] = ()  # indices into Analysis.kernels
    fix: str | None = None  # the id of the fix that tries the remedy, if there is one
