"""One piece of advice, and what rules need to make one."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from rooflight import units
from rooflight.analysis.groups import total
from rooflight.analysis.results import Analysis, KernelResult
from rooflight.records.kernel import Kernel


@dataclass(frozen=True)
class Finding:
    id: str  # of the rule
    title: str
    text: str  # the evidence and the remedy, in a sentence or two
    recoverable_ms: float | None  # None where no honest figure can be given
    share: float | None  # `recoverable_ms` as a share of the latency
    weight: float = 0  # what findings are ranked by: `share`, or without one the share that its kernels take
    kernels: tuple[int, ...] = ()  # indices into Analysis.kernels, slowest first
    nodes: tuple[str, ...] = ()  # their nodes in the model
    shapes: tuple[str, ...] = ()  # their distinct ops and operand shapes
    fix: str | None = None  # the id of the fix that tries the remedy, if there is one that applies
    settings: Mapping[str, object] = field(default_factory=dict)  # or the fields of the request to change
    saving: str = ""  # what it saves, where that is not time: "1.00 cores"


def finding(
    analysis: Analysis,
    id: str,
    title: str,
    text: str,
    recoverable_ms: float | None,
    members: Iterable[KernelResult],
    fix: str | None = None,
    settings: Mapping[str, object] | None = None,
) -> Finding:
    members = sorted(members, key=lambda result: -(result.time_ms or 0))
    total_ms = whole_ms(analysis)
    at_stake_ms = time_ms(members) if recoverable_ms is None else recoverable_ms
    weight = at_stake_ms / total_ms if total_ms else 0
    return Finding(
        id=id,
        title=title,
        text=text,
        recoverable_ms=recoverable_ms,
        share=weight if recoverable_ms is not None and total_ms else None,
        weight=weight,
        kernels=tuple(result.index for result in members),
        nodes=tuple(dict.fromkeys(name for result in members for name in result.kernel.source_nodes)),
        shapes=tuple(dict.fromkeys(_op_and_shapes(result.kernel) for result in members)),
        fix=fix,
        settings=settings or {},
    )


def whole_ms(analysis: Analysis) -> float:
    """Gives what shares are of: the latency or, where kernel times add up to more or there is none, their sum."""
    return max(analysis.latency.median or 0, analysis.kernel_ms)


def timed_kernels(analysis: Analysis) -> list[KernelResult]:
    """Gives the kernels whose time is the time of their work. Advice may rest on no others."""
    return [
        result for result in analysis.kernels if result.counted and result.time_ms and result.kernel.timing != "host"
    ]


def by_op(results: Iterable[KernelResult]) -> dict[str, list[KernelResult]]:
    groups: dict[str, list[KernelResult]] = {}
    for result in results:
        groups.setdefault(result.kernel.op, []).append(result)
    return groups


def time_ms(members: Iterable[KernelResult]) -> float:
    return sum(result.time_ms or 0 for result in members)


def moved_bytes(members: Iterable[KernelResult]) -> int:
    return sum(result.bytes or 0 for result in members)


def time_in_words(analysis: Analysis, members: Sequence[KernelResult]) -> str:
    group = total("", members, analysis.kernel_ms)
    return f"{units.ms(group.time_ms)} ({units.percent(group.share)} of kernel time)"


def kernels_take(analysis: Analysis, members: Sequence[KernelResult], noun: str = "kernel") -> str:
    """Opens a sentence: "3 Pow kernels take 4 ms (12% of kernel time)"."""
    verb = "takes" if len(members) == 1 else "take"
    return f"{units.count(len(members), noun)} {verb} {time_in_words(analysis, members)}"


def _op_and_shapes(kernel: Kernel) -> str:
    inputs, outputs = (
        ", ".join(
            "×".join(map(str, tensor.shape)) for tensor in tensors if tensor and tensor.shape and tensor.data is None
        )
        for tensors in (kernel.inputs, kernel.outputs)
    )
    return f"{kernel.op}({inputs}) → {outputs or 'scalar'}"
