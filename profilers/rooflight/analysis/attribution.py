"""Traces executed kernels back to the nodes of the user's model.

Runtimes fuse, rename and add nodes, but some names always survive. Those anchor a kernel in the model. Every
other node then goes to the kernel that owns all its consumers, since that kernel must have done its work.
"""

import re
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from rooflight.records.graph import Graph, Node
from rooflight.records.kernel import OPENVINO_DOMAIN, Added, Kernel
from rooflight.records.ops import PRODUCT_OPS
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
_ACTIVATIONS = {"Relu", "LeakyRelu", "Sigmoid", "HardSigmoid", "HardSwish", "Tanh", "Clip"}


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
    mapping.absorb_unowned()
    mapping.share_lowered()
    order = {node.name: index for index, node in enumerate(graph.nodes)}
    mapped = []
    for kernel, names, added in zip(kernels, mapping.sources, mapping.added, strict=True):
        nodes = [graph.by_name[name] for name in sorted(names, key=order.__getitem__)]
        attributes = kernel.attributes
        if nodes and kernel.domain == OPENVINO_DOMAIN:  # its executed graph has none
            attributes = {**next((n for n in nodes if n.op in PRODUCT_OPS), nodes[-1]).attributes, **attributes}
        mapped.append(replace(kernel, source_nodes=tuple(n.name for n in nodes), added=added, attributes=attributes))
    return tuple(mapped)


class _Mapping:
    def __init__(self, kernels: Sequence[Kernel], graph: Graph) -> None:
        self._kernels, self._graph = kernels, graph
        self._writer = {t.name: index for index, k in enumerate(kernels) for t in k.outputs if t and t.name}
        self._owner: dict[str, int] = {}
        self.sources: list[set[str]] = [set() for _ in kernels]
        self.added: list[Added | None] = [kernel.added for kernel in kernels]

    def anchor(self) -> None:
        """The surest evidence goes first, and a node that it gave away is not given again on weaker evidence."""
        graph = self._graph
        for index, kernel in enumerate(self._kernels):
            for name in (*kernel.source_nodes, kernel.name):
                if node := graph.by_name.get(name):
                    self._give(node, index)
        for index, kernel in enumerate(self._kernels):
            if not self.sources[index] and not kernel.added and kernel.op in _ADDED:
                same = [node for node in self._producers(kernel) if node.op == kernel.op]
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

    def absorb_unowned(self) -> None:
        folded = _folded(self._graph)
        for node in reversed(self._graph.nodes):
            if node.name not in self._owner and node.name not in folded:
                readers = (reader for name in node.outputs for reader in self._graph.consumers.get(name, ()))
                owners = {self._owner[reader.name] for reader in readers if reader.name in self._owner}
                if len(owners) == 1:
                    self._give(node, owners.pop())

    def share_lowered(self) -> None:
        """A node without a kernel of its own is lowered to several, and only the last writes a name that we know."""
        for index in reversed(range(len(self._kernels))):
            kernel, nodes = self._kernels[index], [self._graph.by_name[name] for name in self.sources[index]]
            inner = {name for node in nodes for name in node.outputs}
            lowered = {node.name for node in nodes if node.op != kernel.op and inner.isdisjoint(node.inputs)}
            for tensor in kernel.inputs if len(lowered) == 1 else ():
                writer = self._behind_added(self._writer.get(tensor.name)) if tensor else None
                if writer is not None and not self.sources[writer]:
                    self.sources[writer] = set(lowered)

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
        for name in (kernel.name, *kernel.source_nodes, *(tensor.name for tensor in kernel.outputs if tensor)):
            for stem in _stems(_PREFIXES.sub("", name)):
                if node := self._graph.by_name.get(stem) or self._graph.producers.get(stem):
                    if node.name not in self._owner or not self.sources[index]:
                        self._give(node, index)
                    break

    def _take_fused_epilogue(self, index: int, kernel: Kernel) -> None:
        """A convolution that took in the sum and the activation after it may keep the name it had before."""
        steps = [{"Add", "Sum"}] if kernel.op.endswith("Conv") and len(kernel.inputs) == 4 else []
        for ops in (*steps, *([_ACTIVATIONS] if "activation" in kernel.attributes else [])):
            for name in list(self.sources[index]):
                readers = self._graph.consumers.get(self._graph.by_name[name].outputs[0], [])
                if len(readers) == 1 and readers[0].op in ops and readers[0].name not in self._owner:
                    self._give(readers[0], index)


def _stems(name: str) -> Iterable[str]:
    """The name, then ever shorter beginnings of it."""
    yield name
    yield from (name[: found.start()] for found in reversed(list(_SEPARATOR.finditer(name))))


def _folded(graph: Graph) -> set[str]:
    """Nodes that depend only on constants and shapes. If no kernel claims one, it was worked out at load time."""
    fixed = {name for name, value in graph.values.items() if value.constant} | {""}
    names = set()
    for node in graph.nodes:
        if node.op in ("Shape", "Size") or (not node.bodies and fixed.issuperset(node.inputs)):
            fixed.update(node.outputs)
            names.add(node.name)
    return names
