"""Traces executed kernels back to the nodes of the user's model.

Runtimes fuse, rename and add nodes, but some names always survive. Those anchor a kernel in the model. A kernel that
kept no name is placed by its type and by when it ran. Every other node then goes to the kernel that owns all its
consumers, since that kernel must have done its work. A kernel whose nodes cannot account for it is left without any.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from rooflight.analysis.execution_order import Window, find_windows, pair_in_order
from rooflight.analysis.kernel_types import ANY_RECURRENT_OPS, can_absorb, can_come_from, is_recurrent, type_of
from rooflight.records.graph import Graph, Node
from rooflight.records.kernel import OPENVINO_DOMAIN, Added, Kernel
from rooflight.records.ops import ACTIVATION_OPS, PARTITION_DOMAIN, PRODUCT_OPS
from rooflight.records.run import Run

# What a kernel of each type is for, when the model has no such node.
_ADDED: dict[str, Added] = {
    **dict.fromkeys(("Cast", "Convert"), "cast"),
    **dict.fromkeys(("QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear", "FakeQuantize"), "quantize"),
    **dict.fromkeys(("ReorderInput", "ReorderOutput", "Reorder", "Transpose", "Reshape"), "layout"),
    **dict.fromkeys(("Squeeze", "Unsqueeze"), "layout"),
    **dict.fromkeys(("MemcpyFromHost", "MemcpyToHost", "Identity"), "copy"),
}
_PREFIXES = re.compile(r"^(InsertedPrecisionFreeCast_|fused )+")
_SEPARATOR = re.compile(r"[_/.: ]")


def attribute_kernels(run: Run) -> tuple[Kernel, ...]:
    """Gives the run's kernels with their source nodes. A partition has those of the kernels inside it."""
    if not run.graph.nodes:
        return run.kernels
    mapped = attribute_sources(run.kernels, run.graph)
    inside: dict[str | None, list[str]] = {}
    for kernel in mapped:
        inside.setdefault(kernel.partition, []).extend(kernel.source_nodes)
    return tuple(
        replace(kernel, source_nodes=stored.source_nodes or tuple(inside.get(kernel.name, ())))
        if kernel.timing == "partition"
        else kernel
        for stored, kernel in zip(run.kernels, mapped, strict=True)
    )


def attribute_sources(kernels: Sequence[Kernel], graph: Graph) -> tuple[Kernel, ...]:
    """Sets `source_nodes` and `added`. Source nodes that the kernels already name are taken as hints."""
    mapping = _Mapping(kernels, graph)
    mapping.anchor()
    mapping.anchor_recurrent()
    mapping.anchor_nameless()
    mapping.take_epilogues()
    mapping.fill_partitions()
    mapping.absorb_unowned()
    mapping.share_lowered()
    mapping.share_directions()
    mapping.anchor_unexplained()
    order = {node.name: index for index, node in enumerate(graph.nodes)}
    mapped = []
    for kernel, names, added in zip(kernels, mapping.sources, mapping.added, strict=True):
        nodes = [graph.by_name[name] for name in sorted(names, key=order.__getitem__)]
        if not can_come_from(kernel, nodes):
            nodes = []
        attributes = kernel.attributes
        if nodes and kernel.domain == OPENVINO_DOMAIN:  # its executed graph has none
            attributes = {**next((n for n in nodes if n.op in PRODUCT_OPS), nodes[-1]).attributes, **attributes}
        mapped.append(replace(kernel, source_nodes=tuple(n.name for n in nodes), added=added, attributes=attributes))
    return tuple(mapped)


def shares_a_name(kernel: Kernel, graph: Graph) -> bool:
    """Tells whether the kernel's name, or one of its hints, comes from a name in the model."""
    stems = (stem for name in (kernel.name, *kernel.source_nodes) for stem in _stems(_PREFIXES.sub("", name)))
    return any(stem in graph.by_name or stem in graph.producers for stem in stems)


class _Mapping:
    def __init__(self, kernels: Sequence[Kernel], graph: Graph) -> None:
        self._kernels, self._graph = kernels, graph
        self._writer = {t.name: index for index, k in enumerate(kernels) for t in k.outputs if t and t.name}
        self._owner: dict[str, int] = {}
        self._types = {index: found for index, kernel in enumerate(kernels) if (found := type_of(kernel))}
        self._folded = folded_nodes(graph)
        self._in_unknown_partition: set[str] = set()
        self.sources: list[set[str]] = [set() for _ in kernels]
        self.added: list[Added | None] = [kernel.added for kernel in kernels]

    def anchor(self) -> None:
        """The surest evidence goes first, and a node that it gave away is not given again on weaker evidence."""
        graph = self._graph
        for index, kernel in enumerate(self._kernels):
            for name in self._names(kernel):
                if node := graph.by_name.get(name):
                    self._give(node, index)
        for index, kernel in enumerate(self._kernels):
            if not self.sources[index] and not kernel.added and kernel.op in _ADDED:
                writers = (*self._producers(kernel), graph.producers.get(kernel.name))
                same = [node for node in writers if node and node.op == kernel.op]
                if same and same[0].name not in self._owner:
                    self._give(same[0], index)
                else:
                    self.added[index] = _ADDED[kernel.op]
        for index, kernel in enumerate(self._kernels):
            worker = self._behind_added(index)
            for node in self._producers(kernel) if worker is not None else ():
                if worker is not None and (node.name not in self._owner or not self.sources[worker]):
                    self._give(node, worker)
        for index, kernel in enumerate(self._kernels):
            if not self.added[index]:
                self._anchor_by_stem(index, kernel)
                self._take_fused_epilogue(index, kernel)

    def anchor_recurrent(self) -> None:
        """Anchors the recurrent layers that OpenVINO renamed. Their nodes' names may have gone to helper layers."""
        recurrent = {index: each.main_ops for index, each in self._types.items() if is_recurrent(each)}
        pending = [index for index, ops in recurrent.items() if all(node.op not in ops for node in self._nodes(index))]
        if not pending:
            return
        for node in self._graph.nodes:
            if node.op in ANY_RECURRENT_OPS and self._owner.get(node.name) not in recurrent:
                self._owner.pop(node.name, None)
        self._anchor_by_order(pending)

    def anchor_nameless(self) -> None:
        """Anchors the kernels that have a fresh name in a trace, which does not name their results either."""
        nameless = (index for index, kernel in enumerate(self._kernels) if not _names_its_results(kernel))
        self._anchor_by_order([index for index in nameless if not self.sources[index] and not self.added[index]])

    def take_epilogues(self) -> None:
        """Extends a fusion to its last node, where no name of a result tells which that is."""
        epilogues = {
            index: kernel_type.epilogue_ops
            for index, kernel_type in self._types.items()
            if kernel_type.epilogue_ops and not _names_its_results(self._kernels[index])
        }
        windows = self._windows() if epilogues else {}
        free = {name: window for name, window in windows.items() if name not in self._owner}
        for index, epilogue_ops in epilogues.items():
            # OpenVINO also fuses activations that read their input twice, as Swish does.
            max_readers = 2 if self._kernels[index].domain == OPENVINO_DOMAIN else 1
            pending = self._nodes(index)
            while pending:
                readers = self._graph.consumers.get(next(iter(pending.pop().outputs), ""), [])
                if len(readers) <= max_readers and all(
                    node.name in free and node.op in epilogue_ops and free[node.name].first <= index for node in readers
                ):
                    for node in readers:
                        self._give(node, index)
                        del free[node.name]
                    pending += readers

    def fill_partitions(self) -> None:
        """Gives a partition the nodes that only it can have run. One that may hold further nodes gets none."""
        partitions = [index for index, kernel in enumerate(self._kernels) if kernel.domain == PARTITION_DOMAIN]
        if not partitions:
            return
        windows, spans = self._windows(), set()
        for node in self._unowned():
            first, last = windows[node.name]
            start, stop = bisect_left(partitions, first), bisect_right(partitions, last)
            if stop - start == 1:
                self._give(node, partitions[start])
            elif stop > start:
                self._in_unknown_partition.add(node.name)
                spans.add((start, stop))
        incomplete = {index for start, stop in spans for index in partitions[start:stop]}
        for name in [name for name, index in self._owner.items() if index in incomplete]:
            self.sources[self._owner.pop(name)].clear()
            self._in_unknown_partition.add(name)

    def absorb_unowned(self) -> None:
        for node in reversed(self._graph.nodes):
            if node.name in self._owner or node.name in self._in_unknown_partition:
                continue
            readers = (reader for name in node.outputs for reader in self._graph.consumers.get(name, ()))
            owners = {self._owner[reader.name] for reader in readers if reader.name in self._owner}
            if len(owners) == 1:
                kernel = self._kernels[index := owners.pop()]
                # A partition's weights are found through its nodes, so it keeps those that convert them.
                if can_absorb(kernel, node) and (node.name not in self._folded or kernel.domain == PARTITION_DOMAIN):
                    self._give(node, index)

    def share_lowered(self) -> None:
        """A node without a kernel of its own is lowered to several, and only the last writes a name that we know."""
        for index in reversed(range(len(self._kernels))):
            kernel, nodes = self._kernels[index], self._nodes(index)
            inner = {name for node in nodes for name in node.outputs}
            lowered = {node.name for node in nodes if node.op != kernel.op and inner.isdisjoint(node.inputs)}
            # ONNX Runtime may also replace a group of nodes by several kernels of other types.
            is_replaced = not kernel.domain and all(node.op != kernel.op for node in nodes)
            for tensor in kernel.inputs if len(lowered) == 1 or is_replaced else ():
                writer = self._behind_added(self._writer.get(tensor.name)) if tensor else None
                if writer is not None and not self.sources[writer]:
                    self.sources[writer] = set(lowered)

    def share_directions(self) -> None:
        """OpenVINO runs a bidirectional node as two layers, and a third that joins their results."""
        for index, kernel in enumerate(self._kernels):
            if kernel.op == "Concatenation" and not self.sources[index] and len(kernel.inputs) == 2:
                writers = (self._behind_added(self._writer.get(tensor.name)) for tensor in kernel.inputs if tensor)
                halves = [set() if writer is None else self.sources[writer] for writer in writers]
                self.sources[index] = set.intersection(*halves) if len(halves) == 2 else set()

    def anchor_unexplained(self) -> None:
        """Gives the products that no kernel could absorb to the kernels that still lack one."""
        indices = [
            index
            for index, kernel_type in self._types.items()
            if not kernel_type.main_ops.isdisjoint(PRODUCT_OPS)
            and not can_come_from(self._kernels[index], self._nodes(index))
        ]
        if self._anchor_by_order(indices):
            self.absorb_unowned()

    def _anchor_by_order(self, indices: Sequence[int]) -> bool:
        """Pairs these kernels with the unowned nodes of their types, and tells whether it paired any."""
        by_ops: dict[frozenset[str], list[int]] = {}
        for index in indices:
            kernel, kernel_type = self._kernels[index], self._types.get(index)
            by_ops.setdefault(kernel_type.main_ops if kernel_type else frozenset({kernel.op}), []).append(index)
        windows = self._windows() if by_ops else {}
        owned_before = len(self._owner)
        for main_ops, positions in by_ops.items():
            nodes = [node for node in self._unowned() if node.op in main_ops]
            nodes = [node for node in nodes if not self._is_awaited(node, windows[node.name], positions)]
            for index, node in pair_in_order(self._kernels, positions, nodes, windows):
                self._give(node, index)
        return len(self._owner) > owned_before

    def _is_awaited(self, node: Node, window: Window, rivals: Sequence[int]) -> bool:
        """Tells whether the next kernel has only the name of a later node, such as a bias, and needs this one."""
        if window.last == len(self._kernels) or bisect_left(rivals, window.last) < bisect_right(rivals, window.last):
            return False
        kernel_type = self._types.get(window.last)
        if not kernel_type or node.op not in kernel_type.main_ops:
            return False
        return all(source.op not in kernel_type.main_ops for source in self._nodes(window.last))

    def _names(self, kernel: Kernel) -> tuple[str, ...]:
        """Subgraphs may share their nodes' names, so in one a kernel's own name does not count against its hints."""
        hinted = (self._graph.by_name.get(name) for name in kernel.source_nodes)
        in_subgraph = any(node and node.parent for node in hinted)
        return kernel.source_nodes if in_subgraph else (*kernel.source_nodes, kernel.name)

    def _nodes(self, index: int) -> list[Node]:
        return [self._graph.by_name[name] for name in self.sources[index]]

    def _unowned(self) -> list[Node]:
        taken = self._owner.keys() | self._folded | self._in_unknown_partition
        return [node for node in self._graph.nodes if node.name not in taken]

    def _windows(self) -> dict[str, Window]:
        return find_windows(self._graph, self._owner, self._folded, len(self._kernels))

    def _give(self, node: Node, index: int) -> None:
        self._owner.setdefault(node.name, index)
        self.sources[index].add(node.name)

    def _producers(self, kernel: Kernel) -> list[Node]:
        """The model's nodes whose results the kernel writes."""
        found = (self._graph.producers.get(_PREFIXES.sub("", t.name)) for t in kernel.outputs if t)
        return [node for node in found if node]

    def _behind_added(self, index: int | None) -> int | None:
        """An added kernel only hands on the result of the one before it."""
        while index is not None and self.added[index]:
            first = next(iter(self._kernels[index].inputs), None)
            writer = self._writer.get(first.name) if first else None
            index = writer if writer is not None and writer < index else None
        return index

    def _anchor_by_stem(self, index: int, kernel: Kernel) -> None:
        """New names are mostly old ones with a suffix: `conv_out_nchwc`, `MatMul_3/MatMulScaleFusion`."""
        for name in (*reversed(self._names(kernel)), *(tensor.name for tensor in kernel.outputs if tensor)):
            for stem in _stems(_PREFIXES.sub("", name)):
                if node := self._graph.by_name.get(stem) or self._graph.producers.get(stem):
                    if node.name not in self._owner or not self.sources[index]:
                        self._give(node, index)
                    break

    def _take_fused_epilogue(self, index: int, kernel: Kernel) -> None:
        """A convolution that took in the sum and the activation after it may keep the name it had before."""
        steps = [frozenset({"Add", "Sum"})] if kernel.op.endswith("Conv") and len(kernel.inputs) == 4 else []
        for ops in (*steps, *([ACTIVATION_OPS] if "activation" in kernel.attributes else [])):
            for name in list(self.sources[index]):
                readers = self._graph.consumers.get(self._graph.by_name[name].outputs[0], [])
                if len(readers) == 1 and readers[0].op in ops and readers[0].name not in self._owner:
                    self._give(readers[0], index)


def _names_its_results(kernel: Kernel) -> bool:
    return any(tensor and tensor.name for tensor in kernel.outputs)


def _stems(name: str) -> Iterable[str]:
    """The name, then ever shorter beginnings of it."""
    yield name
    yield from (name[: found.start()] for found in reversed(list(_SEPARATOR.finditer(name))))


def folded_nodes(graph: Graph) -> set[str]:
    """Nodes that depend only on constants and shapes. If no kernel claims one, it was worked out at load time."""
    fixed = {name for name, value in graph.values.items() if value.constant} | {""}
    names = set()
    for node in graph.nodes:
        if node.op in ("Shape", "Size") or (not node.bodies and fixed.issuperset(node.inputs)):
            fixed.update(node.outputs)
            names.add(node.name)
    return names
