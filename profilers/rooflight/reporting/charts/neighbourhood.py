"""A kernel's source nodes, among the nodes round them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import plotly.graph_objects as go

from rooflight.analysis.results import Bound
from rooflight.records.graph import Graph, Node
from rooflight.reporting.charts import frame
from rooflight.reporting.palette import COLOURS, FAINT, INK, faded, text_on

TITLE = "In the graph"
HOW_TO_READ = "Data flows downwards. Coloured nodes are the ones that this runs; hover for names and shapes."
_FOCUS, _AROUND, _PER_ROW = 14, 10, 5


def nearby(graph: Graph, names: Sequence[str]) -> list[Node]:
    """The named nodes and some of those within two steps, in the graph's order."""
    chosen = dict.fromkeys([name for name in names if name in graph.by_name][-_FOCUS:])
    limit = len(chosen) + _AROUND
    before = after = list(chosen)
    for _ in range(2 if len(chosen) < 4 else 1):
        before = [graph.producers[v].name for n in before for v in graph.by_name[n].inputs if v in graph.producers][
            : _PER_ROW * 2
        ]
        after = [user.name for n in after for v in graph.by_name[n].outputs for user in graph.consumers.get(v, [])[:3]]
        chosen |= dict.fromkeys([*before, *after])
    kept = set(list(chosen)[:limit])
    return [node for node in graph.nodes if node.name in kept]


def places(nodes: list[Node]) -> dict[str, tuple[float, int]]:
    """Each node's column and row. A node lies just above its first consumer, which keeps edges short."""
    depth: dict[str, int] = {}
    for node in nodes:
        depth[node.name] = 1 + max((depth.get(p.name, 0) for p in nodes if _feeds(p, node)), default=-1)
    for node in reversed(nodes):
        depth[node.name] = min((depth[user.name] - 1 for user in nodes if _feeds(node, user)), default=depth[node.name])
    levels: dict[int, list[Node]] = defaultdict(list)
    for node in nodes:
        levels[depth[node.name]].append(node)
    rows = [level[i : i + _PER_ROW] for _, level in sorted(levels.items()) for i in range(0, len(level), _PER_ROW)]
    found: dict[str, tuple[float, int]] = {}
    for number, row in enumerate(rows):
        row.sort(key=lambda node: sum(found[p.name][0] for p in nodes if p.name in found and _feeds(p, node)))
        found |= {node.name: (column - (len(row) - 1) / 2, number) for column, node in enumerate(row)}
    return found


def draw(graph: Graph, names: Sequence[str], bound: Bound) -> go.Figure:
    nodes = nearby(graph, names)
    if not nodes:
        return frame.empty("It has no source node: the runtime added it, or the model is not known.")
    at = places(nodes)
    rows = 1 + max(row for _, row in at.values())
    edges = [_edge(at[a.name], at[b.name]) for a in nodes for b in nodes if _feeds(a, b)]
    boxes = [
        {
            "x": at[node.name][0],
            "y": at[node.name][1],
            "text": frame.plain(node.op, 20),
            "hovertext": frame.hover(node.name, *(f"gives {_shape(graph, name)}" for name in node.outputs[:4] if name)),
            "showarrow": False,
            "borderpad": 4,
            "bgcolor": COLOURS[bound] if node.name in names else "#596070",
            "font": {"size": 12, "color": text_on(bound) if node.name in names else "#ffffff"},
            "bordercolor": FAINT,
        }
        for node in nodes
    ]
    return frame.figure(
        edges,
        20 + 48 * rows,
        annotations=boxes,
        showlegend=False,
        margin={"l": 0, "r": 0, "t": 4, "b": 4},
        xaxis={"visible": False, "range": [-_PER_ROW / 2, _PER_ROW / 2], "fixedrange": True},
        yaxis={"visible": False, "range": [rows - 0.5, -0.5], "fixedrange": True},
    )


def _feeds(producer: Node, consumer: Node) -> bool:
    return producer is not consumer and any(name and name in consumer.inputs for name in producer.outputs)


def _edge(start: tuple[float, int], end: tuple[float, int]) -> dict[str, Any]:
    """One that skips rows bows out, so as not to run behind the nodes between."""
    bow = 0.6 * (end[1] - start[1] > 1) * (-1 if start[0] + end[0] < 0 else 1)
    return {
        "type": "scatter",
        "mode": "lines",
        "x": [start[0], (start[0] + end[0]) / 2 + bow, end[0]],
        "y": [start[1], (start[1] + end[1]) / 2, end[1]],
        "line": {"color": faded(INK, 0.7), "width": 1.3, "shape": "spline"},
        "hoverinfo": "skip",
    }


def _shape(graph: Graph, name: str) -> str:
    value = graph.value(name)
    dims = "?" if value.shape is None else " × ".join("?" if dim is None else str(dim) for dim in value.shape)
    return f"{value.dtype or 'unknown'} [{dims}]"
