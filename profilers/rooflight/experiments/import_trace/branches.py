"""Works out which branch of each If a trace ran. Branches may share their nodes' names, as in a merged decoder."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import onnx
from msgspec.structs import replace

from rooflight.models import walk
from rooflight.models.file import ModelFile
from rooflight.models.normalize import normalize
from rooflight.models.skeleton import read_skeleton
from rooflight.records.graph import Graph, Node, Value
from rooflight.records.kernel import Kernel

# What follows a node's name in that of a fusion, or of the second kernel with the same name.
_SUFFIX = re.compile(r"( #\d+)+$|/\w+Fusion/?$")


class TracedGraph(NamedTuple):
    graph: Graph  # without the branches that did not run, and with the file's own names where they are then unique
    model_names: dict[str, str]  # the name of each of its nodes in the model's graph
    namesakes: dict[str, str]  # the node of each kernel whose name several nodes still share
    uncertain: frozenset[str]  # nodes, by their model names, whose branch fits the trace no better than the other


def find_traced_graph(model: ModelFile, kernels: Sequence[Kernel]) -> TracedGraph:
    graph = model.graph
    node_names, value_names = _names_in_file(model)
    by_name: dict[str, list[Kernel]] = defaultdict(list)
    for kernel in kernels:
        by_name[_SUFFIX.sub("", kernel.name)].append(kernel)
    fitting = {
        node.name: {k.name for k in by_name.get(node_names.get(node.name, node.name), ()) if _fits(k, node, graph)}
        for node in graph.nodes
    }
    unused, uncertain = _choose_branches(model.proto.graph, fitting)
    nodes = [node for node in graph.nodes if node.name not in unused]
    namesakes = _pair_namesakes(nodes, node_names, by_name)
    node_names = _still_unique(node_names, [node.name for node in nodes])
    value_names = _still_unique(value_names, [name for node in nodes for name in node.outputs])
    renamed = tuple(
        replace(
            node,
            name=node_names.get(node.name, node.name),
            inputs=tuple(value_names.get(name, name) for name in node.inputs),
            outputs=tuple(value_names.get(name, name) for name in node.outputs),
        )
        for node in nodes
    )
    values = graph.values | {old: graph.value(new) for new, old in value_names.items()}
    return TracedGraph(
        replace(graph, nodes=renamed, values=values),
        {new.name: old.name for new, old in zip(renamed, nodes, strict=True)},
        {kernel: node_names.get(name, name) for kernel, name in namesakes.items()},
        frozenset(uncertain),
    )


def can_have_shape(value: Value, shape: tuple[int, ...] | None) -> bool:
    if shape is None or value.shape is None:
        return shape is not None
    return len(shape) == len(value.shape) and all(
        dim == size or not isinstance(dim, int) for dim, size in zip(value.shape, shape, strict=True)
    )


def _names_in_file(model: ModelFile) -> tuple[dict[str, str], dict[str, str]]:
    """Returns what the file calls the nodes and the values that were renamed to make them unique."""
    node_names: dict[str, str] = {}
    value_names: dict[str, str] = {}
    if model.rewritten:
        original = normalize(read_skeleton(model.path), model.folder, unique_names=False)
        for ours, theirs in zip(_all_nodes(model.proto.graph), _all_nodes(original.graph), strict=True):
            if isinstance(theirs.name, str) and theirs.name not in ("", ours.name):
                node_names[ours.name] = theirs.name
            value_names |= {new: old for new, old in zip(ours.output, theirs.output, strict=False) if new != old}
    return node_names, value_names


def _all_nodes(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    return [node for each in walk.graphs(graph) for node in each.node]


def _fits(kernel: Kernel, node: Node, graph: Graph) -> bool:
    """Tells whether the node, which has the kernel's name, can have its op type and its shapes."""
    if kernel.op != node.op and kernel.op in ("Relu", "Add", "Mul", "MatMul", "Conv"):
        return False
    first, result = (side[0].shape if side and side[0] else None for side in (kernel.inputs, kernel.outputs))
    if not first or not result or not node.inputs or not node.outputs:
        return True
    weights = graph.value(node.inputs[1]).shape if len(node.inputs) > 1 else None
    if node.op in ("MatMul", "Gemm") and weights and len(weights) == 2 and not node.attributes.get("transA"):
        inner_then_outer = weights[::-1] if node.attributes.get("transB") else weights
        if not can_have_shape(Value(shape=inner_then_outer), (first[-1], result[-1])):
            return False
    if kernel.op != node.op:  # a fusion's operands are not those of any one node
        return True
    listed = [tensor.shape for tensor in kernel.inputs if tensor]
    names = [name for name in node.inputs if name]
    pairs = zip(names, listed, strict=True) if len(names) == len(listed) else [(node.inputs[0], first)]
    return all(can_have_shape(graph.value(name), shape) for name, shape in (*pairs, (node.outputs[0], result)))


def _choose_branches(graph: onnx.GraphProto, fitting: dict[str, set[str]]) -> tuple[set[str], set[str]]:
    """Returns the nodes that did not run, and those that may not have. `fitting` has the kernels that fit each node.

    A branch did not run if the other one explains every kernel that it does. In a Loop, both may have run.
    """
    unused: set[str] = set()
    uncertain: set[str] = set()
    for node in _all_nodes(graph):
        branches = [{each.name for each in _all_nodes(a.g)} for a in node.attribute if a.HasField("g")]
        if node.op_type != "If" or len(branches) != 2 or node.name in unused:
            continue
        explained = [{kernel for name in branch for kernel in fitting.get(name, ())} for branch in branches]
        if explained[0] == explained[1] and explained[0]:
            # A node that ran has a kernel unless it was fused, so the branch with fewer nodes is the likelier.
            likelier, other = sorted(branches, key=len)
            unused |= other
            uncertain |= likelier
        elif explained[0] < explained[1]:
            unused |= branches[0]
        elif explained[1] < explained[0]:
            unused |= branches[1]
    return unused, uncertain


def _pair_namesakes(
    nodes: Sequence[Node], node_names: dict[str, str], kernels: dict[str, list[Kernel]]
) -> dict[str, str]:
    """Pairs the kernels and nodes that share one name and op type, in the order in which they run."""
    namesakes: dict[tuple[str, str], list[str]] = defaultdict(list)
    for node in nodes:
        namesakes[node_names.get(node.name, node.name), node.op].append(node.name)
    return {
        kernel.name: node
        for (name, op), each in namesakes.items()
        for kernel, node in zip((kernel for kernel in kernels.get(name, ()) if kernel.op == op), each, strict=False)
    }


def _still_unique(names_in_file: dict[str, str], names: Sequence[str]) -> dict[str, str]:
    """Returns the file's names for as many of `names` as can have them back without a clash."""
    taken, restored = set(names), {}
    for name in names:
        if name in names_in_file and names_in_file[name] not in taken:
            restored[name] = names_in_file[name]
            taken.add(restored[name])
    return restored
