"""Makes a model flat, sorted and uniquely named, so that a trace's events and values can be told apart."""

import onnx

from rooflight.models import walk
from rooflight.models.inline import inline_functions
from rooflight.models.order import given_names, sort_nodes


def normalize(model: onnx.ModelProto) -> bool:
    """Changes the model in place, and says whether it had to. Raises ValueError for a graph that makes no sense."""
    changes = [inline_functions(model), sort_nodes(model.graph)]
    graphs = list(walk.graphs(model.graph))
    return any([*changes, _name_nodes(graphs), len(graphs) > 1 and _name_values(graphs)])


def _name_nodes(graphs: list[onnx.GraphProto]) -> bool:
    nodes = [node for graph in graphs for node in graph.node if node.op_type != "Constant"]
    constants = [node for graph in graphs for node in graph.node if node.op_type == "Constant" and node.name]
    taken, seen, changed = {node.name for node in nodes}, set(), False
    for index, node in enumerate((*nodes, *constants)):
        readable = isinstance(node.name, str)  # protobuf gives bytes for a name that is not UTF-8
        if not readable or not node.name or node.name in seen:
            node.name, changed = _fresh(f"{node.name if readable and node.name else node.op_type}_{index}", taken), True
        seen.add(node.name)
    return changed


def _name_values(graphs: list[onnx.GraphProto]) -> bool:
    """Two subgraphs may each use a name for a value of their own."""
    taken = {name for graph in graphs for name in _defined(graph)}
    seen: set[str] = set()

    def visit(graph: onnx.GraphProto, outer: dict[str, str]) -> bool:
        defined = _defined(graph)
        renamed = outer | {name: _fresh(f"{name}_{len(taken)}", taken) for name in defined if name in seen}
        seen.update(defined)
        if renamed:
            walk.rename_values(graph, lambda name: renamed.get(name, name))
        return any([bool(renamed), *(visit(body, renamed) for node in graph.node for body in walk.bodies(node))])

    return visit(graphs[0], {})


def _defined(graph: onnx.GraphProto) -> list[str]:
    return list(dict.fromkeys([*given_names(graph), *(name for node in graph.node for name in node.output if name)]))


def _fresh(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_"
    taken.add(name)
    return name
