"""Read-only checks of a model's structure: its nesting, its order and its names."""

import graphlib

import onnx

from rooflight import limits
from rooflight.errors import RooflightError
from rooflight.models import walk


def nested_too_deep_error() -> RooflightError:
    return RooflightError(
        "nested-too-deep",
        "The model's subgraphs are nested more than {limit} deep, which is the limit. Export it with less nesting.",
        limit=limits.NESTING_DEPTH,
    )


def calls_functions(model: onnx.ModelProto) -> bool:
    functions = {(function.domain, function.name, function.overload) for function in model.functions}
    if not functions:
        return False
    return any((node.domain, node.op_type, node.overload) in functions for node in walk.nodes(model.graph))


def check_order(graph: onnx.GraphProto) -> bool:
    """Returns whether the nodes are in topological order, at every depth.

    Raises:
        ValueError: The graph has a cycle, or reads a value that nothing produces.
        RooflightError: Its subgraphs are nested too deep.
    """
    undefined, is_sorted = _check_order(graph, depth=0)
    if undefined:
        raise ValueError(f"nothing produces the value '{min(map(str, undefined))}'")
    return is_sorted


def has_unique_names(graph: onnx.GraphProto) -> bool:
    """Returns whether no two nodes or subgraphs' values share a name, and every node but a Constant has one."""
    graphs = list(walk.graphs(graph))
    node_names = [node.name for each in graphs for node in each.node if node.name or node.op_type != "Constant"]
    # Protobuf gives bytes for a name that is not UTF-8.
    if not all(name and isinstance(name, str) for name in node_names) or len(set(node_names)) < len(node_names):
        return False
    if len(graphs) == 1:
        return True
    value_names = [name for each in graphs for name in _defined_names(each)]
    return len(set(value_names)) == len(value_names)


def _check_order(graph: onnx.GraphProto, depth: int) -> tuple[set[str], bool]:
    """Returns the names that the graph reads from outer scopes, and whether it is sorted."""
    if depth > limits.NESTING_DEPTH:
        raise nested_too_deep_error()
    producers = {name: index for index, node in enumerate(graph.node) for name in node.output if name}
    predecessors: dict[int, set[int]] = {}
    all_read, is_sorted = {output.name for output in graph.output}, True
    for index, node in enumerate(graph.node):
        read = set(node.input)
        for body in walk.bodies(node):
            captured, body_is_sorted = _check_order(body, depth + 1)
            read |= captured
            is_sorted &= body_is_sorted
        predecessors[index] = {producers[name] for name in read if name in producers}
        all_read |= read
    if any(max(earlier, default=-1) >= index for index, earlier in predecessors.items()):
        _check_for_cycles(graph, predecessors)
        is_sorted = False
    return all_read - {"", *producers, *_input_and_initializer_names(graph)}, is_sorted


def _check_for_cycles(graph: onnx.GraphProto, predecessors: dict[int, set[int]]) -> None:
    try:
        graphlib.TopologicalSorter(predecessors).prepare()
    except graphlib.CycleError as error:
        node = graph.node[error.args[1][0]]
        raise ValueError(f"node '{node.name or node.op_type}' depends on its own output") from error


def _input_and_initializer_names(graph: onnx.GraphProto) -> set[str]:
    sparse = (each.values for each in graph.sparse_initializer)
    return {named.name for named in (*graph.input, *graph.initializer, *sparse)}


def _defined_names(graph: onnx.GraphProto) -> set[str]:
    return _input_and_initializer_names(graph) | {name for node in graph.node for name in node.output if name}
