"""One piece of advice."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rooflight import units
from rooflight.analysis.groups import total
from rooflight.analysis.results import Analysis, Group, KernelResult


@dataclass(frozen=True)
class Finding:
    id: str  # of the rule
    title: str
    text: str  # the evidence and the remedy, in a sentence or two
    recoverable_ms: float
    share: float | None  # of the latency
    kernels: tuple[int, ...] = ()  # indices into Analysis.kernels
    fix: str | None = None  # the id of the fix that tries the remedy, if there is one


def finding(
    analysis: Analysis,
    id: str,
    title: str,
    text: str,
    recoverable_ms: float,
    kernels: Iterable[int] = (),
    fix: str | None = None,
) -> Finding:
    """With its share worked out. Where kernel times overshoot the latency, or there is none, it is of their sum."""
    whole_ms = max(analysis.latency.median or 0, analysis.kernel_ms)
    return Finding(
        id, title, text, recoverable_ms, recoverable_ms / whole_ms if whole_ms else None, tuple(kernels), fix
    )


def block(analysis: Analysis, members: Sequence[KernelResult]) -> Group:
    return total("", members, analysis.kernel_ms)


def cost_in_words(group: Group) -> str:
    return f"{units.ms(group.time_ms)} ({units.percent(group.share)} of kernel time)"


def measured(analysis: Analysis) -> list[KernelResult]:
    """The kernels whose time is the time of their work: all that advice may rest on."""
    return [
        result for result in analysis.kernels if result.counted and result.time_ms and result.kernel.timing != "host"
    ]
