"""Folds a run's kernels into a tree of modules, with the data flow between the children of each module."""

import math
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from rooflight.analysis.connected import connected
from rooflight.analysis.modules import folded, module_parts
from rooflight.analysis.results import Analysis, KernelResult
from rooflight.records.kernel import Tensor

INPUT, OUTPUT = -1, -2  # These are the ends of edges that cross a module's boundary.
MAX_CHILDREN = 48  # A module with more is divided into stretches of consecutive steps.
_STRETCH = 24
SMALL_OPS = "Small ops"
_NEGLIGIBLE_SHARE = 0.0005  # This is of the time of the module that a kernel is in.
_MIN_GATHERED = 3
_MAX_KERNELS_WITH_SMALL_OPS = 100  # Among more, most kernels are small, and they would link up across layers.
_MIN_SIMILARITY = 0.6  # Two layers are repeats if they share this part of their kernels.

Kind = Literal["module", "kernel", "ops"]  # "ops" are several of a module's children, gathered to save room
Repeats = list[list[KernelResult]]  # It holds a node's kernels in each repeat of the layers that it stands for.


@dataclass(frozen=True)
class Edge:
    source: int  # It is a position among the children, or INPUT.
    target: int  # It is a position among the children, or OUTPUT.
    tensor: Tensor  # It is the largest that passes along the edge.


@dataclass(frozen=True)
class GraphNode:
    label: str
    kind: Kind
    members: tuple[KernelResult, ...]  # They are of all its repeats.
    repeats: int = 1  # It counts the consecutive layers that were folded into this node.
    children: tuple["GraphNode", ...] = ()
    edges: tuple[Edge, ...] = ()


@dataclass(frozen=True)
class _Part:
    """A child of a module, before its own children are known."""

    label: str
    kind: Kind
    kernels: Repeats
    repeats: int = 1

    @property
    def members(self) -> tuple[KernelResult, ...]:
        return tuple(result for repeat in self.kernels for result in repeat)


def module_graph(analysis: Analysis) -> GraphNode:
    """Builds the tree. Each counted kernel is in exactly one leaf."""
    counted = [result for result in analysis.kernels if result.counted]
    return _Builder(analysis).module(_Part(analysis.run.model.name, "module", [counted]), 0)


def activations(tensors: Sequence[Tensor | None]) -> Iterator[Tensor]:
    """Yields the operands that can be followed from one kernel to another."""
    return (tensor for tensor in tensors if tensor and tensor.name and not tensor.constant)


class _Builder:
    def __init__(self, analysis: Analysis) -> None:
        kernels = [result for result in analysis.kernels if result.counted]
        patterns = (pattern.total for pattern in analysis.patterns if not pattern.estimate)
        self._pattern_names = {index: group.name for group in patterns for index in group.kernels}
        self._paths = {result.index: module_parts(result.module) for result in kernels}
        self._outputs = frozenset(analysis.run.graph.outputs)
        self._writers = {tensor.name: each for each in kernels for tensor in activations(each.kernel.outputs)}
        self._readers: dict[str, list[KernelResult]] = {}
        for result in kernels:
            for tensor in activations(result.kernel.inputs):
                self._readers.setdefault(tensor.name, []).append(result)

    def module(self, part: _Part, depth: int) -> GraphNode:
        """Builds a module whose path has `depth` names. A module with only one child is merged with it."""
        parts = self._split(part.kernels, depth)
        if depth and len(parts) == 1 and parts[0].repeats == 1:
            only = self._node(parts[0], depth)
            label = part.label if parts[0].kind == "kernel" else f"{part.label}.{only.label}"
            return replace(only, label=label, repeats=part.repeats)
        modules = [self._node(each, depth) for each in parts if each.kind == "module"]
        kernels = sorted((self._node(each, depth) for each in parts if each.kind == "kernel"), key=_position)
        children = [*modules, *self._gather(kernels, part, len(parts))]
        return replace(self._group(part.label, "module", sorted(children, key=_position), part), repeats=part.repeats)

    def _gather(self, kernels: Sequence[GraphNode], within: _Part, siblings: int) -> Iterator[GraphNode]:
        """Joins a module's own kernels that make up one pattern, or that feed each other and take next to no time."""
        negligible_ms = _NEGLIGIBLE_SHARE * sum(result.time_ms or 0 for result in within.members)
        if len(kernels) > _MAX_KERNELS_WITH_SMALL_OPS:
            negligible_ms = 0

        def name_of(node: GraphNode) -> str | None:
            if pattern := self._pattern_names.get(node.members[0].index):
                return pattern
            is_small = all(result.time_ms is not None for result in node.members) and _time_ms(node) < negligible_ms
            return SMALL_OPS if is_small else None

        names = {node.members[0].index: name_of(node) for node in kernels}

        def links(node: GraphNode) -> list[Hashable]:
            """Gives the node's own index, and those of the kernels of the same name that feed it."""
            first = node.members[0]
            if (name := names[first.index]) is None:
                return []
            if _computes_shapes(first):  # It is scattered all over a module, and is gathered all the same.
                return [name]
            writers = (self._writers.get(tensor.name) for tensor in activations(first.kernel.inputs))
            return [first.index, *(each.index for each in writers if each and names.get(each.index) == name)]

        for nodes in connected(kernels, links):
            if _MIN_GATHERED <= len(nodes) < siblings:
                yield self._group(name_of(nodes[0]) or "", "ops", nodes, within)
            else:
                yield from nodes

    def _node(self, part: _Part, depth: int) -> GraphNode:
        return GraphNode(part.label, "kernel", part.members) if part.kind == "kernel" else self.module(part, depth + 1)

    def _split(self, repeats: Repeats, depth: int) -> list[_Part]:
        """Finds a module's submodules and its own kernels, matching them across its repeats."""
        submodules: dict[str, Repeats] = {}
        own: dict[Hashable, list[KernelResult]] = {}
        for kernels in repeats:
            by_name: dict[str, list[KernelResult]] = {}
            seen: Counter[Hashable] = Counter()
            for result in kernels:
                if len(path := self._paths[result.index]) > depth:
                    by_name.setdefault(path[depth], []).append(result)
                else:
                    role = _role(result)
                    seen[role] += 1
                    own.setdefault((role, seen[role]), []).append(result)
            for name, members in by_name.items():
                submodules.setdefault(name, []).append(members)
        leaves = [_Part(members[0].kernel.op, "kernel", [members]) for members in own.values()]
        return [*self._fold(submodules, depth), *leaves]

    def _fold(self, submodules: dict[str, Repeats], depth: int) -> Iterator[_Part]:
        """Joins consecutive submodules that differ only by number, and run nearly the same kernels."""

        def contents(name: str) -> Counter[Hashable]:
            kernels = (result for result in submodules[name][0] if not _computes_shapes(result))
            return Counter((len(self._paths[each.index]) - depth, each.kernel.op) for each in kernels)

        runs: list[list[str]] = []
        # Sorting by length before name puts layers.10 after layers.9.
        for name in sorted(submodules, key=lambda name: (_unnumbered(name), len(name), name)):
            last = runs[-1][-1] if runs else None
            if last and _unnumbered(last) == _unnumbered(name) and _are_similar(contents(last), contents(name)):
                runs[-1].append(name)
            else:
                runs.append([name])
        for names in runs:
            label = names[0] if len(names) == 1 else _range_label(names[0], names[-1])
            yield _Part(label, "module", [kernels for name in names for kernels in submodules[name]], len(names))

    def _group(self, label: str, kind: Kind, children: Sequence[GraphNode], within: _Part) -> GraphNode:
        if len(children) > MAX_CHILDREN:
            children = self._stretches(children, 0, within)
        members = tuple(result for child in children for result in child.members)
        return GraphNode(label, kind, members, 1, tuple(children), self._edges(children, within))

    def _stretches(self, steps: Sequence[GraphNode], start: int, within: _Part) -> list[GraphNode]:
        """Divides many siblings into at most `_STRETCH` groups, and those again until each is small enough."""
        size = max(_STRETCH, math.ceil(len(steps) / _STRETCH))
        groups = []
        for offset in range(0, len(steps), size):
            inside, first = steps[offset : offset + size], start + offset
            label = f"Steps {first + 1:,}–{first + len(inside):,}"
            if len(inside) > MAX_CHILDREN:
                inside = self._stretches(inside, first, within)
            groups.append(self._group(label, "ops", inside, within) if len(inside) > 1 else inside[0])
        return groups

    def _edges(self, children: Sequence[GraphNode], within: _Part) -> tuple[Edge, ...]:
        """Finds the edges inside each repeat. A tensor that goes on to the next repeat is an output, and an input.

        Shapes are used everywhere, so their edges are left out unless the children are all shape arithmetic.
        """
        with_shapes = all(_computes_shapes(result) for child in children for result in child.members)
        child_of = {each.index: position for position, child in enumerate(children) for each in child.members}
        largest: dict[tuple[int, int], Tensor] = {}

        def connect(source: int, target: int, tensor: Tensor) -> None:
            known = largest.get((source, target))
            if source != target and (known is None or (tensor.nbytes or 0) > (known.nbytes or 0)):
                largest[source, target] = tensor

        for kernels in within.kernels:
            shown = [each for each in kernels if each.index in child_of and (with_shapes or not _computes_shapes(each))]
            inside = {each.index for each in shown}
            for result in shown:
                for tensor in activations(result.kernel.inputs):
                    writer = self._writers.get(tensor.name)
                    if writer and writer.index in inside:
                        connect(child_of[writer.index], child_of[result.index], tensor)
                    elif not (writer and _computes_shapes(writer)):
                        connect(INPUT, child_of[result.index], tensor)
                for tensor in activations(result.kernel.outputs):
                    readers = (each for each in self._readers.get(tensor.name, ()) if each.index not in inside)
                    if tensor.name in self._outputs or not all(map(_computes_shapes, readers)):
                        connect(child_of[result.index], OUTPUT, tensor)
        return tuple(Edge(source, target, tensor) for (source, target), tensor in largest.items())


def _computes_shapes(result: KernelResult) -> bool:
    return result.pattern == "shape_arithmetic"


def _time_ms(node: GraphNode) -> float:
    return sum(result.time_ms or 0 for result in node.members)


def _role(result: KernelResult) -> Hashable:
    """Gives what a kernel has in common with its counterpart in another repeat of the same layer."""
    output = next(filter(None, result.kernel.outputs), Tensor(""))
    return result.kernel.op, result.source, result.pattern, output.dtype, len(output.shape or ())


def _position(node: GraphNode) -> int:
    """Gives the step at which a node's work begins. Shape arithmetic may run long before that."""
    working = [each for each in node.members if not _computes_shapes(each)] or node.members
    return min(each.index for each in working)


def _unnumbered(name: str) -> str:
    return folded(f"/{name}")


def _are_similar(first: Counter[Hashable], second: Counter[Hashable]) -> bool:
    return (first & second).total() >= _MIN_SIMILARITY * (first | second).total()


def _range_label(first: str, last: str) -> str:
    """Names layers.0 to layers.29 "layers.0–29"."""
    stem = first.rstrip("0123456789")
    return f"{first}–{last.removeprefix(stem)}"
