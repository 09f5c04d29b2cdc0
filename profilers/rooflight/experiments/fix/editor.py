"""Replaces nodes in a model, at any depth, and clears away what is then unused."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from rooflight.models import walk


class Editor:
    """Call `replace` in the order of the graph: a node that two replacements both ask for is made once."""

    def __init__(self, model: onnx.ModelProto, prefix: str) -> None:
        self.model, self._prefix = model, prefix
        self.opset = next((each.version for each in model.opset_import if each.domain in ("", "ai.onnx")), 0)
        graphs = list(walk.graphs(model.graph))
        self._graph_of = {name: i for i, graph in enumerate(graphs) for node in graph.node for name in node.output}
        self._taken = {*self._graph_of, *(node.name for node in walk.nodes(model.graph))}
        self._taken |= {each.name for graph in graphs for each in (*graph.input, *graph.initializer)}
        self._replacements: dict[str, list[onnx.NodeProto]] = {}
        self._shared: dict[tuple[object, ...], str] = {}
        self._nodes: list[onnx.NodeProto] = []
        self.scope = 0  # the graph that is being edited; a value made in one subgraph is unknown in the next

    def replace(self, output: str) -> None:
        """Later nodes take the place of the one that makes `output`. `finish` adds the last of them."""
        self.scope, self._nodes = self._graph_of[output], self._replacements.setdefault(output, [])

    def finish(self, value: str, output: str) -> None:
        """Gives `value`, which the last node made, the old one's name."""
        last = self._nodes[-1]
        assert last.output[0] == value
        self._shared = {key: name for key, name in self._shared.items() if name != value}
        last.output[0] = output

    def op(self, op: str, *inputs: str, name: str = "", **attributes: Any) -> str:
        key = (self.scope, op, inputs, repr(attributes))
        if name or key not in self._shared:
            name = self._unique(name or f"{self._prefix}/{op}")
            self._shared[key] = self._unique(f"{name}_output")
            self._nodes.append(helper.make_node(op, inputs, [self._shared[key]], name, **attributes))
            domain = attributes.get("domain")
            if domain and all(each.domain != domain for each in self.model.opset_import):
                self.model.opset_import.append(helper.make_opsetid(domain, 1))
        return self._shared[key]

    def integers(self, numbers: int | Sequence[int]) -> str:
        return self.op("Constant", value=numpy_helper.from_array(np.array(numbers, np.int64)))

    def apply(self) -> None:
        # Innermost first, as rewriting a graph copies the subgraphs that it holds.
        for graph in reversed(list(walk.graphs(self.model.graph))):
            nodes = [new for old in graph.node for new in self._replacements.get("".join(old.output[:1]), [old])]
            _keep_used(graph, nodes)

    def _unique(self, stem: str) -> str:
        name, count = stem, 0
        while name in self._taken:
            count += 1
            name = f"{stem}_{count}"
        self._taken.add(name)
        return name


def _keep_used(graph: onnx.GraphProto, nodes: list[onnx.NodeProto]) -> None:
    """Makes the graph those of `nodes` that its outputs depend on."""
    used = {each.name for each in (*graph.output, *graph.input)}
    kept = []
    for node in reversed(nodes):
        if not used.isdisjoint(filter(None, node.output)):
            kept.append(node)
            used.update(node.input, node.output)
            for body in (inner for each in node.attribute if each.HasField("g") for inner in walk.graphs(each.g)):
                used.update(*(inner.input for inner in body.node), (output.name for output in body.output))
    tidy = onnx.GraphProto(
        node=reversed(kept),
        initializer=[each for each in graph.initializer if each.name in used],
        value_info=[each for each in graph.value_info if each.name in used],
    )
    for field in ("node", "initializer", "value_info"):
        graph.ClearField(field)
    graph.MergeFrom(tidy)
