"""Finds the nodes of kernels that kept no name, from where the kernels ran among those that did."""

from bisect import insort
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from rooflight.records.graph import Graph, Node
from rooflight.records.kernel import OPENVINO_DOMAIN, Kernel, Tensor

_MAX_CANDIDATES = 32  # for one kernel, so that a very wide graph does not take quadratic time


class Window(NamedTuple):
    """The positions among the kernels between which a node's work was done, both included."""

    first: int  # of the last kernel that the node depends on, or -1
    last: int  # of the first kernel that depends on the node, or the number of kernels


def find_windows(graph: Graph, owners: Mapping[str, int], folded: Collection[str], count: int) -> dict[str, Window]:
    """Returns a window for each node that was not folded. `owners` has the kernel of each node that is known."""
    nodes = [node for node in graph.nodes if node.name not in folded]
    first: dict[str, int] = {}
    last: dict[str, int] = {}
    for node in nodes:
        writers = (graph.producers[name].name for name in node.inputs if name in graph.producers)
        first[node.name] = owners.get(node.name, max((first.get(name, -1) for name in writers), default=-1))
    for node in reversed(nodes):
        readers = (reader.name for name in node.outputs for reader in graph.consumers.get(name, ()))
        last[node.name] = owners.get(node.name, min((last.get(name, count) for name in readers), default=count))
    return {name: Window(first[name], last[name]) for name in first}


def pair_in_order(
    kernels: Sequence[Kernel], positions: Sequence[int], nodes: Sequence[Node], windows: Mapping[str, Window]
) -> Iterator[tuple[int, Node]]:
    """Pairs the kernels at `positions` with nodes of their type. A kernel that lies in no window gets none.

    Of the nodes that fit a kernel equally well, it takes the one whose result is needed soonest.
    """
    waiting = sorted(range(len(nodes)), key=lambda number: windows[nodes[number].name].first, reverse=True)
    ready: list[tuple[int, int]] = []  # the end of each node's window, and its number
    spare_kernels = len(positions) - len(nodes)
    half_done = set()
    links = _Links(kernels, windows)
    for position in positions:
        while waiting and windows[nodes[waiting[-1]].name].first <= position:
            number = waiting.pop()
            insort(ready, (windows[nodes[number].name].last, number))
        while ready and ready[0][0] < position:
            del ready[0]
        kernel = kernels[position]
        fitting = [entry for entry in ready[:_MAX_CANDIDATES] if _has_hidden_size(kernel, nodes[entry[1]])]
        if not fitting:
            continue
        best = max(fitting, key=lambda entry: links.count(position, nodes[entry[1]]))
        node = nodes[best[1]]
        yield position, node
        if spare_kernels > 0 and node.name not in half_done and _runs_each_direction_apart(kernel, node):
            spare_kernels -= 1
            half_done.add(node.name)
        else:
            ready.remove(best)


def _has_hidden_size(kernel: Kernel, node: Node) -> bool:
    shape = kernel.outputs[0].shape if kernel.outputs and kernel.outputs[0] else None
    return not shape or node.attributes.get("hidden_size", shape[-1]) == shape[-1]


def _runs_each_direction_apart(kernel: Kernel, node: Node) -> bool:
    return kernel.domain == OPENVINO_DOMAIN and node.attributes.get("direction") == "bidirectional"


class _Links:
    """Lists each kernel's tensors once, since one with thousands of inputs is the neighbour of thousands of others."""

    def __init__(self, kernels: Sequence[Kernel], windows: Mapping[str, Window]) -> None:
        self._windows, self._count = windows, len(kernels)
        self._read = cache(lambda position: _names(kernels[position].inputs))
        self._written = cache(lambda position: _names(kernels[position].outputs))

    def count(self, position: int, node: Node) -> int:
        """Counts the signs, among the tensors' names, that a kernel is connected as the node is."""
        read, written = self._read(position), self._written(position)
        if not read and not written:
            return 0
        first, last = self._windows[node.name]
        shared_inputs = {name.removesuffix(":0") for name in read}.intersection(node.inputs)
        follows = first >= 0 and not read.isdisjoint(self._written(first))
        precedes = last < self._count and not written.isdisjoint(self._read(last))
        return len(shared_inputs) + follows + precedes


def _names(tensors: Sequence[Tensor | None]) -> set[str]:
    return {tensor.name for tensor in tensors if tensor and tensor.name}
