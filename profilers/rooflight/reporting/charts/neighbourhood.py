"""Draws a kernel's source nodes and their neighbours in the model's graph."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import plotly.graph_objects as go

from rooflight.analysis.results import Category
from rooflight.records.graph import Graph, Node
from rooflight.reporting.charts import frame
from rooflight.reporting.palette import COLOURS, FAINT, NEUTRAL, faded, text_colour_on

TITLE = "In the graph"
HOW_TO_READ = "Data flows downwards. Coloured nodes are the ones that this kernel computes; hover for names and shapes."
_MAX_SOURCE_NODES, _MAX_NEIGHBOURS, _NODES_PER_ROW = 14, 10, 5


def nearby(graph: Graph, names: Sequence[str]) -> list[Node]:
    """Returns the named nodes and some of those within two edges of them, in the graph's order."""
    chosen = dict.fromkeys([name for name in names if name in graph.by_name][-_MAX_SOURCE_NODES:])
    limit = len(chosen) + _MAX_NEIGHBOURS
    before = after = list(chosen)
    for _ in range(2 if len(chosen) < 4 else 1):
        before = [graph.producers[v].name for n in before for v in graph.by_name[n].inputs if v in graph.producers][
            : _NODES_PER_ROW * 2
        ]
        after = [user.name for n in after for v in graph.by_name[n].outputs for user in graph.consumers.get(v, [])[:3]]
        chosen |= dict.fromkeys([*before, *after])
    kept = set(list(chosen)[:limit])
    return [node for node in graph.nodes if node.name in kept]


def node_positions(nodes: list[Node]) -> dict[str, tuple[float, int]]:
    """Returns each node's column and row. A node sits just above its first consumer, which keeps edges short."""
    depth: dict[str, int] = {}
    for node in nodes:
        depth[node.name] = 1 + max((depth.get(p.name, 0) for p in nodes if _feeds(p, node)), default=-1)
    for node in reversed(nodes):
        depth[node.name] = min((depth[user.name] - 1 for user in nodes if _feeds(node, user)), default=depth[node.name])
    levels: dict[int, list[Node]] = defaultdict(list)
    for node in nodes:
        levels[depth[node.name]].append(node)
    rows = [
        level[i : i + _NODES_PER_ROW]
        for _, level in sorted(levels.items())
        for i in range(0, len(level), _NODES_PER_ROW)
    ]
    found: dict[str, tuple[float, int]] = {}
    for number, row in enumerate(rows):
        row.sort(key=lambda node: sum(found[p.name][0] for p in nodes if p.name in found and _feeds(p, node)))
        found |= {node.name: (column - (len(row) - 1) / 2, number) for column, node in enumerate(row)}
    return found


def draw(graph: Graph, names: Sequence[str], category: Category) -> go.Figure:
    nodes = nearby(graph, names)
    if not nodes:
        return frame.empty("This kernel has no source node: the runtime added it, or the model is not known.")
    positions = node_positions(nodes)
    rows = 1 + max(row for _, row in positions.values())
    edges = [_edge(positions[a.name], positions[b.name]) for a in nodes for b in nodes if _feeds(a, b)]
    boxes = [
        {
            "x": positions[node.name][0],
            "y": positions[node.name][1],
            "text": frame.escape(node.op, 20),
            "hovertext": frame.hover(
                node.name, *(f"output: {_shape(graph, name)}" for name in node.outputs[:4] if name)
            ),
            "showarrow": False,
            "borderpad": 4,
            "bgcolor": COLOURS[category] if node.name in names else "#596070",
            "font": {"size": 12, "color": text_colour_on(category) if node.name in names else "#ffffff"},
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
        xaxis={"visible": False, "range": [-_NODES_PER_ROW / 2, _NODES_PER_ROW / 2], "fixedrange": True},
        yaxis={"visible": False, "range": [rows - 0.5, -0.5], "fixedrange": True},
    )


def _feeds(producer: Node, consumer: Node) -> bool:
    return producer is not consumer and any(name and name in consumer.inputs for name in producer.outputs)


def _edge(start: tuple[float, int], end: tuple[float, int]) -> dict[str, Any]:
    """Draws an edge. One that skips rows curves outwards, so that it does not pass behind the nodes in between."""
    bow = math.copysign(0.6, start[0] + end[0]) if end[1] - start[1] > 1 else 0
    return {
        "type": "scatter",
        "mode": "lines",
        "x": [start[0], (start[0] + end[0]) / 2 + bow, end[0]],
        "y": [start[1], (start[1] + end[1]) / 2, end[1]],
        "line": {"color": faded(NEUTRAL, 0.7), "width": 1.3, "shape": "spline"},
        "hoverinfo": "skip",
    }


def _shape(graph: Graph, name: str) -> str:
    value = graph.value(name)
    dims = "?" if value.shape is None else " × ".join("?" if dim is None else str(dim) for dim in value.shape)
    return f"{value.dtype or 'unknown'} [{dims}]"
