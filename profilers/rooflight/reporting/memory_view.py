"""Shows the memory that was measured, and the tensors that are live at the modelled peak."""

from typing import Any

from markupsafe import Markup

from rooflight import units
from rooflight.analysis.memory import LiveTensor, Peak, find_peak
from rooflight.analysis.modules import folded
from rooflight.analysis.results import Analysis
from rooflight.reporting import panels
from rooflight.reporting.tiles import Tile

_MAX_ROWS, _MAX_JSON_TENSORS = 12, 100


def memory_panel(analysis: Analysis) -> Markup:
    """Renders every memory figure of a run. The curve is the chart in charts/memory.py."""
    peak, panel = find_peak(analysis), panels.panel
    parts = [
        panel("section", "Memory", _how_measured(analysis)),
        panel("tiles", process_tiles(analysis)),
        panel("tiles", _tensor_tiles(analysis, peak)),
    ]
    if peak:
        note = f"{units.count(len(peak.tensors), 'tensor')}, while {peak.kernel.label} runs."
        parts.append(panel("section", "Live at the peak", note) + panel("table", _rows(peak)))
    return Markup('<div class="rl-stack">{}</div>').format(
        Markup().join(Markup("<div>{}</div>").format(p) for p in parts)
    )


def memory_json(analysis: Analysis) -> dict[str, Any]:
    """Returns the same figures as plain data. Unknown ones are None."""
    memory, peak = analysis.run.memory, find_peak(analysis)
    arena = memory.arena
    return {
        "after_load_bytes": memory.after_load_bytes,
        "after_first_run_bytes": memory.after_first_run_bytes,
        "peak_bytes": analysis.run.peak_memory_bytes,
        "untraced": memory.untraced,
        "arena_needed_bytes": arena.needed_bytes if arena else None,
        "arena_held_bytes": arena.held_bytes if arena else None,
        "activations_bytes": peak.nbytes if peak else None,
        "peak_kernel": peak.kernel.kernel.name if peak else None,
        "live_at_peak": [_tensor_json(live) for live in peak.tensors[:_MAX_JSON_TENSORS]] if peak else [],
    }


def _how_measured(analysis: Analysis) -> str:
    if analysis.run.peak_memory_bytes is None:
        return "This run did not measure the memory of its process."
    if analysis.run.memory.untraced:
        return "The resident memory of a process that only loads and runs the model, with Python and the runtime."
    return "The resident memory of the process that ran the model, with Python, the runtime and its tracer."


def process_tiles(analysis: Analysis) -> list[Tile]:
    run = analysis.run
    return [
        Tile("After load", units.size(run.memory.after_load_bytes), "measured"),
        Tile("After the first run", units.size(run.memory.after_first_run_bytes), "measured"),
        Tile("Peak process memory", units.size(run.peak_memory_bytes), "measured, loading included"),
        Tile("Weights", units.size(run.model.weight_bytes), "of the model as given"),
    ]


def _tensor_tiles(analysis: Analysis, peak: Peak | None) -> list[Tile]:
    modelled = Tile("Activations", units.size(peak.nbytes if peak else None), "modelled, at their peak")
    if (arena := analysis.run.memory.arena) is None:
        return [modelled, Tile("Arena", units.UNKNOWN, "this runtime's trace does not report it")]
    return [
        modelled,
        Tile("Arena in use", units.size(arena.needed_bytes), "at its peak, with scratch buffers"),
        Tile("Arena after the first run", units.size(arena.held_after_first_run_bytes), "held beyond the weights"),
        Tile("Arena after the last run", units.size(arena.held_bytes), "held beyond the weights"),
    ]


def _rows(peak: Peak) -> list[dict[str, str]]:
    def size_and_share(nbytes: int) -> dict[str, str]:
        return {"Size": units.size(nbytes), "Share": units.percent(nbytes / peak.nbytes)}

    rows = []
    groups = _group_similar_tensors(peak.tensors)
    for first, *others in groups[:_MAX_ROWS]:
        writer, source = first.writer, first.writer and first.writer.source
        rows.append(
            {
                "Tensor": first.tensor.name + (f" and {len(others):,} like it" if others else ""),
                "Shape": f"{first.tensor.dtype} {'×'.join(map(str, first.tensor.shape or ()))}",
                **size_and_share(first.nbytes * (1 + len(others))),
                "Written by": writer.label if writer else "the caller",
                "Line": f"{source.location}  {source.code}".strip() if source else "",
            }
        )
    if rest := [live for group in groups[_MAX_ROWS:] for live in group]:
        blank = dict.fromkeys(rows[0], "")
        rows.append(blank | {"Tensor": f"{len(rest):,} more"} | size_and_share(sum(live.nbytes for live in rest)))
    if not any(row["Line"] for row in rows):
        return [{name: text for name, text in row.items() if name != "Line"} for row in rows]
    return rows


def _group_similar_tensors(tensors: tuple[LiveTensor, ...]) -> list[list[LiveTensor]]:
    """Groups tensors of one shape that the same code writes, such as each layer's KV cache. The largest come first."""
    groups: dict[object, list[LiveTensor]] = {}
    for live in tensors:
        origin = live.writer and (live.writer.kernel.op, folded(live.writer.module), live.writer.source)
        groups.setdefault((live.tensor.dtype, live.tensor.shape, origin), []).append(live)
    return sorted(groups.values(), key=lambda group: -group[0].nbytes * len(group))


def _tensor_json(live: LiveTensor) -> dict[str, Any]:
    source = live.writer and live.writer.source
    return {
        "name": live.tensor.name,
        "dtype": live.tensor.dtype,
        "shape": list(live.tensor.shape or ()),
        "bytes": live.nbytes,
        "kernel": live.writer.kernel.name if live.writer else None,
        "source": {"file": source.file, "line": source.line, "code": source.code} if source else None,
    }
