"""The details that are shown for a selected kernel or block."""

from typing import NamedTuple

from rooflight import units
from rooflight.analysis.results import Analysis, KernelResult
from rooflight.analysis.verdict import BANDWIDTH_RATIO, SLOW_RATIO
from rooflight.experiments.confirm.results import Confirmation
from rooflight.reporting.blocks import Block
from rooflight.reporting.facts import Row, shape
from rooflight.reporting.kernel_rows import partition_label
from rooflight.reporting.palette import COLOURS, NEUTRAL, faded
from rooflight.reporting.tiles import Tile

_TIMING_DESCRIPTIONS = {
    "kernel": "measured during a real inference",
    "device": "measured by the device's own timestamps",
    "isolated": "isolated: replayed alone on the device",
    "partition": "a whole partition, which the provider runs as one kernel",
    "host": "only the time to enqueue it, so it has no GB/s",
}
_MAX_SOURCE_NODES = 12
HOW_TO_READ_LIMITS = (
    f"Each coloured bar is the shortest time that its limit allows. A kernel within {BANDWIDTH_RATIO:g}× of "
    f"a streaming kernel is bandwidth-bound, and one beyond {SLOW_RATIO:g}× of every limit is a slow kernel. "
    "In between, the FLOP peak, the dispatch overhead or an experiment decides."
)


class Bar(NamedTuple):
    name: str
    time_ms: float | None
    colour: str


def tiles(block: Block) -> list[Tile]:
    group = block.group
    return [
        Tile("Time", units.ms(group.time_ms), ", ".join([units.count(len(block.members), "kernel"), *block.flags])),
        Tile("Bytes", units.size(group.bytes), block.rate),
        Tile("Arithmetic", units.flops(group.flops), f"{units.number(group.gflops)} GFLOP/s" if group.gflops else ""),
    ]


def limits(block: Block) -> list[Bar]:
    """Returns bars for the measured time and for the minimum time that each hardware limit allows."""
    verdict = block.group.verdict
    unpaced = [] if verdict.back_to_back_ms is None else [Bar("Back to back", verdict.back_to_back_ms, NEUTRAL)]
    return [
        Bar("Measured, paced" if unpaced else "Measured", block.group.time_ms, NEUTRAL),
        *unpaced,
        Bar("Bytes ÷ bandwidth", verdict.limits.bandwidth_ms, COLOURS["bandwidth"]),
        Bar("A streaming kernel", verdict.limits.memory_ms, faded(COLOURS["bandwidth"], 0.7)),
        Bar("The same from DRAM", verdict.limits.dram_ms, faded(COLOURS["bandwidth"], 0.45)),
        Bar("FLOPs ÷ peak", verdict.limits.compute_ms, COLOURS["compute"]),
        Bar("Dispatch overhead", verdict.limits.overhead_ms, COLOURS["overhead"]),
    ]


def trials(confirmation: Confirmation) -> list[Bar]:
    """Returns bars for the op and for a plain copy of its bytes, under each condition that `confirm` tried.

    Where they were lost in the cost of a call, their times are unknown.
    """
    return [
        Bar(f"{name}, {trial.condition}", None if trial.ratio is None else time_ms, colour)
        for trial in confirmation.trials
        for name, time_ms, colour in (("Op", trial.op_ms, NEUTRAL), ("Copy", trial.copy_ms, COLOURS["bandwidth"]))
    ]


def subject(analysis: Analysis, block: Block, member: KernelResult) -> tuple[list[KernelResult], str]:
    """Returns the kernels that an experiment on a selection replays, and a phrase that names them.

    For a pattern's row they are the instance that holds the member, if the row shows all of that instance.
    For any other block, the member alone.
    """
    is_pattern = any(each.total.name == block.group.name for each in analysis.patterns)
    kernels = occurrence(analysis, member) if is_pattern else [member]
    if len(kernels) > 1 and {each.index for each in kernels} <= set(block.group.kernels):
        size = units.count(len(kernels), "kernel")
        return kernels, f"one instance of {block.group.name}, with {size}: the one that holds {member.label}"
    return [member], f"one kernel: {member.label}"


def occurrence(analysis: Analysis, result: KernelResult) -> list[KernelResult]:
    """Returns the kernels of the pattern instance that contains this kernel, or else the kernel alone."""
    sources = set(result.kernel.source_nodes)
    for pattern in analysis.patterns:
        if not pattern.estimate and result.index in pattern.total.kernels:
            nodes = next((set(match.nodes) for match in pattern.matches if not sources.isdisjoint(match.nodes)), set())
            members = (analysis.kernels[index] for index in pattern.total.kernels)
            return [each for each in members if each is result or not nodes.isdisjoint(each.kernel.source_nodes)]
    return [result]


def kernel_facts(result: KernelResult) -> Row:
    kernel, sources = result.kernel, result.kernel.source_nodes
    more = [f"and {len(sources) - _MAX_SOURCE_NODES:,} more"] if len(sources) > _MAX_SOURCE_NODES else []
    partition = partition_label(kernel)
    time = "too short to time" if result.unresolved else units.ms(result.time_ms)
    found = {
        "Kernel": kernel.name,
        "Op": f"{kernel.op} on {kernel.provider}" + (f", in {partition}" if partition else ""),
        "Module": f"{result.module} ({result.module_class})" if result.module_class else result.module,
        "Line": f"{result.source.location}\n{result.source.code}".strip() if result.source else "",
        "Time": f"{time}; {_TIMING_DESCRIPTIONS[kernel.timing]}",
        "Calls": f"{kernel.calls:g} per inference" if kernel.calls != 1 else "",
        "Dtype": f"stored {result.stored_dtype or units.UNKNOWN}, computed in {result.compute_dtype}",
        "Bytes": "\n".join(filter(None, [units.size(result.cost.bytes), result.cost.how_bytes])),
        "FLOPs": "\n".join(
            filter(None, [units.flops(result.flops and result.flops / kernel.calls), result.cost.how_flops])
        ),
        "With padding": units.flops(result.executed_flops) if result.executed_flops != result.flops else "",
        "Source nodes": "\n".join([*sources[:_MAX_SOURCE_NODES], *more])
        or (f"none: added ({kernel.added})" if kernel.added else units.UNKNOWN),
        "Note": kernel.note or "",
    }
    return {name: text for name, text in found.items() if text}


def stack(result: KernelResult) -> list[Row]:
    """Returns a table row for each call that led to a kernel, outermost first. An arrow marks the line to edit."""
    return [
        {
            "": "→" if frame == result.source else "",
            "Called from": frame.location,
            "In": frame.function,
            "Code": frame.code,
        }
        for frame in result.stack
    ]


def operands(result: KernelResult) -> list[Row]:
    """Returns a table row for each input and output of a kernel."""
    kernel, cost = result.kernel, result.cost
    roles = ["in"] * len(kernel.inputs) + ["out"] * len(kernel.outputs)
    moved, levels = dict(enumerate((*cost.reads, *cost.writes))), dict(enumerate(result.levels))
    return [
        {
            "": "weight" if tensor.constant else role,
            "Tensor": tensor.name,
            "Dtype": tensor.dtype or units.UNKNOWN,
            "Shape": shape(tensor.shape),
            "Bytes moved": units.size(moved.get(position)),
            "Memory level": levels.get(position) or "",
        }
        for position, (role, tensor) in enumerate(zip(roles, (*kernel.inputs, *kernel.outputs), strict=True))
        if tensor
    ]


def trial_rows(confirmation: Confirmation) -> list[dict[str, str]]:
    return [
        {
            "Data": trial.condition + (" (as in the model)" if trial.condition == confirmation.deciding else ""),
            "Alone": _time_beyond_a_call(trial.op_ms),
            "Plain copy": _time_beyond_a_call(trial.copy_ms),
            "Ratio": units.number(trial.ratio),
        }
        for trial in confirmation.trials
    ]


def _time_beyond_a_call(time_ms: float) -> str:
    """The time of an empty call has been taken off, which can leave less than nothing."""
    return units.ms(time_ms) if time_ms > 0 else "too short to time"
