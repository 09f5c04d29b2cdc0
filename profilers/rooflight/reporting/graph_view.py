"""Prepares the graph view, which templates/graph.js draws in the workbench and in the offline report."""

from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from typing import Any

from markupsafe import Markup

from rooflight import units
from rooflight.analysis.groups import total
from rooflight.analysis.module_graph import Edge, GraphNode, module_graph
from rooflight.analysis.results import Analysis, KernelResult
from rooflight.records.kernel import Tensor
from rooflight.reporting import palette, panels
from rooflight.reporting.blocks import View
from rooflight.reporting.charts import treemap
from rooflight.reporting.verdicts import time_split, verdict_label

TITLE = "Graph"
HOW_TO_READ = (
    "The model by module, with repeated layers as one. Data flows downwards. Click a module to open it, "
    "or a kernel to select it."
)
_PROVIDER_COLOURS = (palette.ACCENT, palette.BETTER, palette.WORSE, palette.NEUTRAL)
_MAX_NAMED_OPS = 2


def graph_html(analysis: Analysis, errors: Mapping[str, float] | None = None) -> Markup:
    """Renders the view with its own style and script. It shares its selection with the page's Plotly charts."""
    view = View(analysis)
    return Markup(
        panels.template("graph.html").render(
            style=Markup(asset("graph.css")),
            script=Markup(renderer() + asset("graph_charts.js")),
            data=graph_data(analysis, errors),
            blocks={block.members[0].index: block.group.kernels for block in view.blocks},
            tiles={tile.id: tile.block.group.kernels for tile in treemap.tiles(view) if tile.leaf},
        )
    )


def renderer() -> str:
    """Returns the JavaScript that defines `mountGraph`."""
    return asset("graph_layout.js") + asset("graph.js")


@cache
def asset(name: str) -> str:
    return (files("rooflight.reporting") / "templates" / name).read_text(encoding="utf-8")


def graph_data(analysis: Analysis, errors: Mapping[str, float] | None = None) -> dict[str, Any]:
    """Returns everything that the renderer draws, as plain data.

    Args:
        analysis: The run.
        errors: The quantization error of each of the model's nodes that has one. With it, the view offers that colour.
    """
    providers = dict.fromkeys(result.kernel.provider for result in analysis.kernels if result.counted)
    root = _node(module_graph(analysis), analysis, errors or {})
    return {
        "root": root,
        "accent": palette.ACCENT,
        "errorColour": palette.WORSE,
        "verdicts": [[key, palette.NAMES[key], colour] for key, colour in palette.COLOURS.items()],
        "providers": [[name, name, _PROVIDER_COLOURS[i % len(_PROVIDER_COLOURS)]] for i, name in enumerate(providers)],
    }


def _describe_tensor(tensor: Tensor) -> str:
    """Formats a tensor's type and shape: "float32 1×128×384"."""
    shape = "of unknown shape" if tensor.shape is None else "×".join(map(str, tensor.shape)) or "scalar"
    return f"{tensor.dtype or 'tensor'} {shape}"


def _node(node: GraphNode, analysis: Analysis, errors: Mapping[str, float]) -> dict[str, Any]:
    group = total(node.label, node.members, analysis.kernel_ms)
    by_provider: dict[str, float] = {}
    for result in node.members:
        by_provider[result.kernel.provider] = by_provider.get(result.kernel.provider, 0) + (result.time_ms or 0)
    names = (name for result in node.members for name in result.kernel.source_nodes)
    error = max((errors[name] for name in names if name in errors), default=None)
    facts = {
        "Time": units.ms(group.time_ms),
        "Share": f"{units.percent(group.share)} of all",
        "Kernels": f"{len(node.members):,}",
        "Verdict": time_split(group) or verdict_label(group),
        "Moves": units.size(group.bytes),
        "Bandwidth": units.gbps(group.gbps) if group.bytes != 0 else "moves no data",
        "Provider": ", ".join(by_provider),
    }
    if error is not None:
        facts["Largest error"] = units.number(error, 2)
    slowest = max(node.members, key=lambda result: result.time_ms or 0) if node.kind == "kernel" else None
    if slowest:
        facts |= _kernel_facts(slowest)
    return {
        "label": node.label,
        "note": _note(node),
        "repeats": node.repeats,
        "ms": group.time_ms,
        "time": units.ms(group.time_ms),
        "share": "" if group.share is None else units.percent(group.share),
        "byVerdict": list((group.time_by_category or {group.verdict.category: 0}).items()),
        "byProvider": list(by_provider.items()),
        "error": error,
        "errorText": "" if error is None else units.number(error, 2),
        "facts": list(facts.items()),
        "code": slowest.source.code if slowest and slowest.source else "",
        "kernels": [] if node.children else [result.index for result in node.members],
        "children": [_node(child, analysis, errors) for child in node.children],
        "edges": list(map(_edge, node.edges)),
    }


def _note(node: GraphNode) -> str:
    if node.kind == "ops":
        return _slowest_ops(node.members)
    if node.kind != "kernel":
        return units.count(len(node.members), "kernel")
    first = node.members[0]
    if node.label != first.kernel.op:
        return first.kernel.op
    output = next(filter(None, first.kernel.outputs), None)
    return "×".join(map(str, output.shape or ())) if output else ""


def _slowest_ops(members: Sequence[KernelResult]) -> str:
    times: dict[str, float] = {}
    for result in members:
        times[result.kernel.op] = times.get(result.kernel.op, 0) + (result.time_ms or 0)
    ops = sorted(times, key=lambda op: -times[op])
    others = f" +{len(ops) - _MAX_NAMED_OPS}" if len(ops) > _MAX_NAMED_OPS else ""
    return ", ".join(ops[:_MAX_NAMED_OPS]) + others


def _kernel_facts(result: KernelResult) -> dict[str, str]:
    facts = {
        "Kernel": result.label,
        "Output": ", ".join(map(_describe_tensor, filter(None, result.kernel.outputs))),
        "Line": result.source.location if result.source else "",
    }
    return {name: text for name, text in facts.items() if text}


def _edge(edge: Edge) -> dict[str, Any]:
    text = f"{edge.tensor.name}: {_describe_tensor(edge.tensor)}, {units.size(edge.tensor.nbytes)}"
    return {"source": edge.source, "target": edge.target, "bytes": edge.tensor.nbytes or 0, "text": text}
