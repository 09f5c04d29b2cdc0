"""Puts nodes in topological order, which not every tool that edits a model keeps."""

import graphlib

import onnx

from rooflight import limits
from rooflight.models import walk
from rooflight.models.inline import too_deep


def given_names(graph: onnx.GraphProto) -> list[str]:
    """The values that a graph has before any of its nodes runs."""
    sparse = (each.values for each in graph.sparse_initializer)
    return [named.name for named in (*graph.input, *graph.initializer, *sparse)]


def sort_nodes(graph: onnx.GraphProto) -> bool:
    """Says whether anything moved. Raises ValueError for a graph that has no such order."""
    undefined, moved = _sort(graph, 0)
    if undefined:
        raise ValueError(f"nothing produces the value '{min(map(str, undefined))}'")
    return moved


def _sort(graph: onnx.GraphProto, depth: int) -> tuple[set[str], bool]:
    """Also gives the names that the graph takes from outside."""
    if depth > limits.NESTING_DEPTH:
        raise too_deep("subgraphs")
    producers = {name: index for index, node in enumerate(graph.node) for name in node.output if name}
    needs, outside, moved = [], {output.name for output in graph.output}, False
    for node in graph.node:
        names = set(node.input)
        for body in walk.bodies(node):
            taken, moved_inside = _sort(body, depth + 1)
            names, moved = names | taken, moved or moved_inside
        needs.append({producers[name] for name in names if name in producers})
        outside |= names
    if any(max(earlier, default=-1) >= index for index, earlier in enumerate(needs)):
        _reorder(graph, needs)
        moved = True
    return outside - {"", *producers, *given_names(graph)}, moved


def _reorder(graph: onnx.GraphProto, needs: list[set[int]]) -> None:
    try:
        nodes = [graph.node[index] for index in graphlib.TopologicalSorter(dict(enumerate(needs))).static_order()]
    except graphlib.CycleError as error:
        node = graph.node[error.args[1][0]]
        raise ValueError(f"node '{node.name or node.op_type}' depends on its own output") from error
    graph.ClearField("node")
    graph.node.extend(nodes)
