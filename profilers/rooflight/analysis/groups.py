"""Sums kernels into groups: by op, by pattern, by module or by source line."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from rooflight.analysis.modules import NO_MODULE, TOP_LEVEL, folded, module_parts, rolled_up
from rooflight.analysis.results import Analysis, Category, Group, KernelResult
from rooflight.analysis.roofline import billions_per_second
from rooflight.analysis.verdict import combine
from rooflight.records.graph import ROOT_MODULE

Grouping = Literal["kernel", "op", "pattern", "module", "line"]
NO_LINE = "(no line)"

# A group's figure is known if the members that lack it take at most this share of the group's time.
_NEGLIGIBLE_SHARE = 0.01


@dataclass(frozen=True)
class Branch:
    """A module with everything beneath it, repeated layers folded together."""

    parent: str  # the name of the branch that holds it, or "" at the top
    label: str  # the last part of its path
    total: Group  # named by its whole path


def group_by(
    analysis: Analysis, grouping: Grouping, indices: Iterable[int] | None = None, depth: int | None = None
) -> list[Group]:
    """Groups the kernels, slowest first.

    Each kernel is in one group; by pattern, a kernel that is in no pattern goes by its op.
    By module, `depth` sums everything beneath the modules at that depth.
    """
    in_pattern = {i: each.total.name for each in analysis.patterns if not each.estimate for i in each.total.kernels}
    keys: dict[Grouping, Callable[[KernelResult], str]] = {
        "kernel": lambda result: result.label,
        "op": lambda result: result.kernel.op,
        "pattern": lambda result: in_pattern.get(result.index, result.kernel.op),
        "module": lambda result: module_name(rolled_up(result.module, depth)),
        "line": lambda result: result.source.location if result.source else NO_LINE,
    }
    members: dict[str, list[KernelResult]] = {}
    for result in _counted_kernels(analysis, indices):
        members.setdefault(keys[grouping](result), []).append(result)
    groups = (total(name, results, analysis.kernel_ms) for name, results in members.items())
    return sorted(groups, key=lambda group: -(group.time_ms or 0))


def module_name(module: str) -> str:
    """Names the group of a module, which its repeats share."""
    return TOP_LEVEL if module == ROOT_MODULE else folded(module) or NO_MODULE


def module_tree(analysis: Analysis, indices: Iterable[int] | None = None, depth: int = 8) -> list[Branch]:
    """Returns the modules for a treemap. Parents come before their children, and a parent's time includes theirs."""
    members: dict[tuple[str, ...], list[KernelResult]] = {}
    for result in _counted_kernels(analysis, indices):
        parts = module_parts(folded(result.module))[:depth] or (module_name(result.module),)
        for end in range(1, len(parts) + 1):
            members.setdefault(parts[:end], []).append(result)

    def path(parts: tuple[str, ...]) -> str:
        return "".join(part if part in (NO_MODULE, TOP_LEVEL) else f"/{part}" for part in parts)

    return [
        Branch(path(parts[:-1]), parts[-1], total(path(parts), results, analysis.kernel_ms))
        for parts, results in members.items()
    ]


def total(name: str, members: Sequence[KernelResult], kernel_ms: float) -> Group:
    """Sums the members into a group, whose share is of `kernel_ms`."""
    timed = [member.time_ms for member in members if member.time_ms is not None]
    time_ms = sum(timed) if timed else None
    indices = tuple(member.index for member in members)
    share = time_ms / kernel_ms if time_ms is not None and kernel_ms else None
    by_category: dict[Category, float] = {}
    for member in members:
        if member.time_ms:
            by_category[member.verdict.category] = by_category.get(member.verdict.category, 0) + member.time_ms
    if len(members) == 1:
        only = members[0]
        return Group(
            name, indices, time_ms, share, only.bytes, only.flops, only.gbps, only.gflops, only.verdict, by_category
        )

    def nearly_all(among: Sequence[KernelResult], test: Callable[[KernelResult], bool]) -> list[KernelResult]:
        """Returns the members that pass the test, or none if the others take more than a negligible time."""
        kept = [member for member in among if test(member)]
        if len(kept) == len(among):
            return kept
        return kept if time_ms and sum(each.time_ms or 0 for each in kept) >= (1 - _NEGLIGIBLE_SHARE) * time_ms else []

    def summed(among: Sequence[KernelResult], figure: Callable[[KernelResult], int | None]) -> int | None:
        known = nearly_all(among, lambda member: figure(member) is not None)
        return sum(figure(member) or 0 for member in known) if known else None

    # Host times cover only the launch of a device's kernel, so they give no rate and no verdict.
    usable = nearly_all(members, lambda member: member.time_ms is not None and member.kernel.timing != "host")
    resolved = any(not member.unresolved for member in usable)
    rated = usable if resolved else []
    with_verdict = nearly_all(usable, lambda member: member.verdict.bound != "unknown" or not member.time_ms)
    return Group(
        name,
        indices,
        time_ms,
        share,
        summed(members, lambda member: member.bytes),
        summed(members, lambda member: member.flops),
        billions_per_second(summed(rated, lambda member: member.bytes), time_ms),
        billions_per_second(summed(rated, lambda member: member.flops), time_ms),
        combine([(member.verdict, member.time_ms or 0) for member in with_verdict], time_ms, resolved),
        by_category,
    )


def _counted_kernels(analysis: Analysis, indices: Iterable[int] | None) -> list[KernelResult]:
    results = analysis.kernels if indices is None else (analysis.kernels[index] for index in indices)
    return [result for result in results if result.counted]
