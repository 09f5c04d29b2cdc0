"""Chooses what to replay: the kernels that a user names, cut down to one instance."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rooflight.analysis.connected import connected
from rooflight.analysis.results import Analysis, KernelResult
from rooflight.errors import RooflightError, suggest


@dataclass(frozen=True)
class Subject:
    name: str  # for people
    members: tuple[KernelResult, ...]  # in the order of execution


def kernel_named(analysis: Analysis, name: str) -> tuple[int, ...]:
    """Finds a kernel by its own name, or else by that of a node of the model."""
    own = [result.index for result in analysis.kernels if result.kernel.name == name]
    if found := own or [result.index for result in analysis.kernels if name in result.kernel.source_nodes]:
        return tuple(found)
    slowest_first = sorted(analysis.kernels, key=lambda result: -(result.time_ms or 0))
    raise RooflightError(
        "no-such-kernel",
        "This run has no kernel '{name}'. {suggestion}",
        name=name,
        suggestion=suggest(name, (r.kernel.name for r in slowest_first)),
    )


def pattern_named(analysis: Analysis, kind: str) -> tuple[int, ...]:
    """Finds the kernels of the pattern's slowest form, among those that have kernels of their own."""
    forms = [pattern for pattern in analysis.patterns if pattern.kind == kind]
    if not forms:
        kinds = dict.fromkeys(pattern.kind for pattern in analysis.patterns)
        raise RooflightError(
            "no-such-pattern",
            "This run has no pattern '{kind}'. {suggestion}",
            kind=kind,
            suggestion=suggest(kind, kinds),
        )
    apart = [pattern.total for pattern in forms if not pattern.estimate and pattern.total.kernels]
    if not apart:
        raise RooflightError(
            "pattern-has-no-kernels",
            "In this run {kind} lies inside other kernels. Choose one of those with {--kernel}.",
            kind=kind,
        )
    return max(apart, key=lambda total: total.time_ms or 0).kernels


def one_instance(analysis: Analysis, indices: Sequence[int]) -> Subject:
    """Picks the slowest match of a pattern among them, or else the slowest group that is joined by its tensors."""
    if not indices or not all(0 <= index < len(analysis.kernels) for index in indices):
        raise RooflightError("no-kernel-chosen", "Choose at least one of this run's kernels.")
    chosen = [analysis.kernels[index] for index in sorted(set(indices))]
    for pattern in analysis.patterns if len(chosen) > 1 else ():
        if not pattern.estimate and set(indices) <= set(pattern.total.kernels):
            match_of = {node: number for number, match in enumerate(pattern.matches) for node in match.nodes}
            instances: dict[int, list[KernelResult]] = {}
            for result in chosen:
                for number in {match_of[node] for node in result.kernel.source_nodes if node in match_of}:
                    instances.setdefault(number, []).append(result)
            if any(len(members) > 1 for members in instances.values()):
                return Subject(pattern.total.name, _slowest(instances.values()))
    members = _slowest(_joined(chosen))
    others = f" and {len(members) - 1} more" if len(members) > 1 else ""
    return Subject(f"{members[0].kernel.op} '{members[0].kernel.name}'{others}", members)


def _slowest(groups: Iterable[list[KernelResult]]) -> tuple[KernelResult, ...]:
    group = max(groups, key=lambda members: sum(result.time_ms or 0 for result in members))
    return tuple(sorted(group, key=lambda result: result.index))


def _joined(results: Sequence[KernelResult]) -> list[list[KernelResult]]:
    written = {tensor.name for result in results for tensor in result.kernel.outputs if tensor and tensor.name}
    return connected(results, lambda r: written & {t.name for t in (*r.kernel.inputs, *r.kernel.outputs) if t})
