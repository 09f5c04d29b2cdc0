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
    """By its own name, or else by that of a node of the model."""
    own = [result.index for result in analysis.kernels if result.kernel.name == name]
    if found := own or [result.index for result in analysis.kernels if name in result.kernel.source_nodes]:
        return tuple(found)
    heaviest_first = sorted(analysis.kernels, key=lambda result: -(result.time_ms or 0))
    raise RooflightError(f"This run has no kernel '{name}'. {suggest(name, (r.kernel.name for r in heaviest_first))}")


def pattern_named(analysis: Analysis, kind: str) -> tuple[int, ...]:
    """Its heaviest form, of those that have kernels of their own."""
    forms = [pattern for pattern in analysis.patterns if pattern.kind == kind]
    if not forms:
        kinds = dict.fromkeys(pattern.kind for pattern in analysis.patterns)
        raise RooflightError(f"This run has no pattern '{kind}'. {suggest(kind, kinds)}")
    apart = [pattern.total for pattern in forms if not pattern.estimate and pattern.total.kernels]
    if not apart:
        raise RooflightError(f"In this run {kind} lies inside other kernels. Choose one of those with --kernel.")
    return max(apart, key=lambda total: total.time_ms or 0).kernels


def one_instance(analysis: Analysis, indices: Sequence[int]) -> Subject:
    """The heaviest match of a pattern among them, or else the heaviest group that is joined by its tensors."""
    if not indices or not all(0 <= index < len(analysis.kernels) for index in indices):
        raise RooflightError("Choose at least one of this run's kernels.")
    chosen = [analysis.kernels[index] for index in sorted(set(indices))]
    for pattern in analysis.patterns if len(chosen) > 1 else ():
        if not pattern.estimate and set(indices) <= set(pattern.total.kernels):
            match_of = {node: number for number, match in enumerate(pattern.matches) for node in match.nodes}
            instances: dict[int, list[KernelResult]] = {}
            for result in chosen:
                for number in {match_of[node] for node in result.kernel.source_nodes if node in match_of}:
                    instances.setdefault(number, []).append(result)
            if instances:
                return Subject(pattern.total.name, _heaviest(instances.values()))
    members = _heaviest(_joined(chosen))
    others = f" and {len(members) - 1} more" if len(members) > 1 else ""
    return Subject(f"{members[0].kernel.op} '{members[0].kernel.name}'{others}", members)


def _heaviest(groups: Iterable[list[KernelResult]]) -> tuple[KernelResult, ...]:
    group = max(groups, key=lambda members: sum(result.time_ms or 0 for result in members))
    return tuple(sorted(group, key=lambda result: result.index))


def _joined(results: Sequence[KernelResult]) -> list[list[KernelResult]]:
    written = {tensor.name for result in results for tensor in result.kernel.outputs if tensor and tensor.name}
    return connected(results, lambda r: written & {t.name for t in (*r.kernel.inputs, *r.kernel.outputs) if t})
