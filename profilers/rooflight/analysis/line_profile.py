"""Sums a run's kernels by the lines of code that the model was exported from, as a line profiler does."""

from collections import defaultdict
from dataclasses import dataclass

from rooflight.analysis.groups import total
from rooflight.analysis.lines import callers, line_to_edit
from rooflight.analysis.results import Analysis, Group, KernelResult
from rooflight.records.graph import Frame


@dataclass(frozen=True)
class LineResult:
    frame: Frame
    own: Group | None  # the kernels that count for this line; each kernel counts for at most one
    with_calls: Group | None  # those, and the kernels of the lines that it calls
    fused_into: tuple[Frame, ...]  # the other lines whose kernels do some of its work


def line_profile(analysis: Analysis) -> dict[str, list[LineResult]]:
    """Returns each file's recorded lines in order. The file whose own lines take the most time comes first."""
    frames = _recorded_lines(analysis)
    own: defaultdict[str, list[KernelResult]] = defaultdict(list)
    with_calls: defaultdict[str, list[KernelResult]] = defaultdict(list)
    for result in analysis.kernels:
        if result.counted and result.source:
            own[result.source.location].append(result)
            for location in {frame.location for frame in (*callers(result.stack), result.source)}:
                with_calls[location].append(result)
    fused_into = _fused_lines(analysis)

    def summed(location: str, members: list[KernelResult]) -> Group | None:
        return total(location, members, analysis.kernel_ms) if members else None

    files: dict[str, list[LineResult]] = {}
    for location, frame in sorted(frames.items(), key=lambda item: (item[1].file, item[1].line)):
        groups = summed(location, own[location]), summed(location, with_calls[location])
        files.setdefault(frame.file, []).append(LineResult(frame, *groups, tuple(fused_into.get(location, ()))))
    return dict(sorted(files.items(), key=lambda item: -own_time_ms(item[1])))


def own_time_ms(lines: list[LineResult]) -> float:
    return sum(line.own.time_ms or 0 for line in lines if line.own)


def _recorded_lines(analysis: Analysis) -> dict[str, Frame]:
    stacks = analysis.run.graph.stacks
    return {frame.location: frame for stack in stacks for frame in (*callers(stack), line_to_edit(stack)) if frame}


def _fused_lines(analysis: Analysis) -> dict[str, list[Frame]]:
    graph = analysis.run.graph
    found: dict[str, list[Frame]] = {}
    for result in analysis.kernels:
        if not result.counted or not result.source:
            continue
        nodes = (graph.by_name[name] for name in result.kernel.source_nodes if name in graph.by_name)
        for line in filter(None, (line_to_edit(graph.stack(node)) for node in nodes)):
            if line != result.source and result.source not in found.setdefault(line.location, []):
                found[line.location].append(result.source)
    return found
