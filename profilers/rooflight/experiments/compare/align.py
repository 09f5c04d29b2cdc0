"""Lines up the kernels of several runs through their source nodes."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from rooflight.analysis.connected import connected
from rooflight.analysis.results import Analysis, KernelResult
from rooflight.experiments.compare.results import Block, Side
from rooflight.records.ops import CONV_OPS, LINEAR_OPS
from rooflight.records.run import Run

_Member = tuple[int, KernelResult]  # the index of a run, and one of its kernels
_PATTERN_TITLES = {"rms_norm": "RMS norm", "kv_cache_copy": "KV-cache copies"}
# A quantizer renames the nodes that it replaces, so only the name of their block lines them up with the originals.
_QUANTIZED_OPS = {
    **dict.fromkeys(("MatMulInteger", "MatMulNBits", "QLinearMatMul"), "MatMul"),
    **dict.fromkeys(("ConvInteger", "QLinearConv"), "Conv"),
    "QGemm": "Gemm",
}
_MAIN_OPS = LINEAR_OPS | CONV_OPS | _QUANTIZED_OPS.keys()  # a fused kernel's block is named after these


def align(analyses: Sequence[Analysis]) -> tuple[Block, ...]:
    """Groups kernels that share a source node into parts, and parts of the same pattern or op type into blocks.

    A fused kernel is then compared with the kernels that it replaced, even when two versions of a model name their
    nodes differently. A trace without its model has no source nodes or patterns, so then all runs go by op type.
    """
    parts_by_name: dict[str, list[list[_Member]]] = defaultdict(list)
    if any(is_bare_trace(analysis.run) for analysis in analyses):
        for members in _group_by_kernel_name(analyses):
            parts_by_name[members[0][1].kernel.op].append(members)
    else:
        for members in _group_by_source_node(analyses):
            parts_by_name[_block_name(members, analyses)].append(members)
    blocks = []
    for name, parts in parts_by_name.items():
        details = _largest_change_first(Block(_part_name(members), _sides(members, len(analyses))) for members in parts)
        blocks.append(Block(name, _sides([member for part in parts for member in part], len(analyses)), details))
    return _largest_change_first(blocks)


def is_bare_trace(run: Run) -> bool:
    """Tells whether a run was imported without its model."""
    return run.imported_from is not None and not run.graph.nodes


def _members(analyses: Sequence[Analysis]) -> list[_Member]:
    return [(side, result) for side, each in enumerate(analyses) for result in each.kernels if result.counted]


def _group_by_kernel_name(analyses: Sequence[Analysis]) -> Iterable[list[_Member]]:
    return connected(_members(analyses), lambda member: [(member[1].kernel.name, member[1].kernel.op)])


def _group_by_source_node(analyses: Sequence[Analysis]) -> Iterable[list[_Member]]:
    def nodes(member: _Member) -> list[tuple[str, str | None]]:
        by_name = analyses[member[0]].run.graph.by_name
        return [(name, by_name[name].op if name in by_name else None) for name in member[1].kernel.source_nodes]

    return connected(_members(analyses), nodes)


def _block_name(members: Sequence[_Member], analyses: Sequence[Analysis]) -> str:
    by_time = sorted(members, key=lambda member: -(member[1].time_ms or 0))
    slowest = by_time[0][1]
    if slowest.kernel.added:
        return f"Added: {slowest.kernel.added}"
    if slowest.pattern:
        return _PATTERN_TITLES.get(slowest.pattern, slowest.pattern.replace("_", " ").capitalize())
    ops = [_source_ops(result, analyses[side]) for side, result in by_time]
    if main := next((op for each in ops for op in each if op in _MAIN_OPS), None):
        return _QUANTIZED_OPS.get(main, main)
    return ops[0][0] if len(ops[0]) == 1 else slowest.kernel.op


def _source_ops(result: KernelResult, analysis: Analysis) -> list[str]:
    nodes = analysis.run.graph.by_name
    return [nodes[name].op for name in result.kernel.source_nodes if name in nodes]


def _part_name(members: Sequence[_Member]) -> str:
    kernel = max(members, key=lambda member: member[1].time_ms or 0)[1].kernel
    return kernel.source_nodes[0] if kernel.source_nodes else kernel.name


def _sides(members: Sequence[_Member], count: int) -> tuple[Side, ...]:
    return tuple(_side([result for at, result in members if at == side]) for side in range(count))


def _side(results: Sequence[KernelResult]) -> Side:
    # A host timing covers only enqueueing the work, not running it.
    times_ms = [r.time_ms for r in results if r.time_ms is not None and r.kernel.timing != "host"]
    computing = [result for result in results if result.flops] or results
    return Side(
        tuple(result.index for result in results),
        sum(times_ms, 0.0) if times_ms or not results else None,
        tuple(sorted({result.kernel.op for result in results})),
        tuple(sorted({result.kernel.provider for result in results})),
        tuple(sorted({result.compute_dtype for result in computing})),
    )


def _largest_change_first(blocks: Iterable[Block]) -> tuple[Block, ...]:
    return tuple(sorted(blocks, key=lambda b: -max(abs(b.delta_ms(side) or 0) for side in range(len(b.sides)))))
