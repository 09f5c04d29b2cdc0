"""Extracts a few nodes from a model, as a model of their own."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir

from rooflight.errors import RooflightError
from rooflight.execution.worker.values import Value, element_name
from rooflight.models.ir import has_type, root_cause, set_tensor_type, to_ir, to_proto
from rooflight.models.passes.names import defined_values
from rooflight.models.subgraphs import MIN_IR_VERSION, Subgraph

_RANDOM_OP_PREFIXES = ("Random", "Multinomial", "Bernoulli")


class SubgraphExtractor:
    """Holds a model, indexed so that many subgraphs can be extracted from it.

    onnx-ir's own `extract` goes through the whole graph at each call, and cannot take a node out of a Loop or an If
    together with the weights that it reads from the graph around it.
    """

    def __init__(self, proto: onnx.ModelProto, folder: Path, *passes: ir.passes.InPlacePass) -> None:
        """Takes a skeleton that refers into `folder`, and applies `passes` to its own copy of it."""
        self.proto, self.folder = proto, folder
        try:
            self._model = to_ir(proto, folder)
        except ir.serde.SerdeError as error:
            raise RooflightError(
                "graph-not-editable",
                "onnx-ir cannot read the graph, so no op can be extracted from it: {cause}",
                cause=root_cause(error),
            ) from error
        for each in passes:
            each(self._model)
        graphs = list(self._model.graphs())
        self.nodes = [node for graph in graphs for node in graph]
        self._values = {value.name: value for graph in reversed(graphs) for value in defined_values(graph)}
        # Only these can be made outputs of the whole model; the rest live inside an If or a Loop.
        self.top_level_outputs = {name for node in self._model.graph for name in output_names(node)}

    def producer_op(self, name: str) -> str | None:
        """Returns the op type of the node that produces the value, if there is one."""
        producer = self._values[name].producer() if name in self._values else None
        return None if producer is None else producer.op_type

    def constant_names(self) -> set[str]:
        """Returns the names of the weights, and of all that follows from them alone."""
        constants = {name for graph in self._model.graphs() for name in graph.initializers}
        for node in self.nodes:
            if constants.issuperset(input_names(node)) and not node.op_type.startswith(_RANDOM_OP_PREFIXES):
                constants.update(output_names(node))
        return constants

    def extract_subgraph(
        self, outputs: Sequence[str], feeds: Mapping[str, Value], keep_memcpy: bool = True
    ) -> Subgraph:
        """Returns all that lies between `feeds` and `outputs`, with the weights that it reads.

        Without `keep_memcpy`, the copies between host and device become Identity nodes, for any provider to run.
        """
        results = [self._value(name) for name in outputs]
        nodes, sources = _ancestors(results, feeds)
        inputs = [value for value in sources if value.name in feeds]
        weights = [value for value in sources if value.name not in feeds]
        for value in weights:
            if not value.is_initializer():
                raise _unknown_value_error(value.name)
        opsets = dict(self._model.opset_imports)
        view = ir.GraphView(inputs, results, nodes=nodes, initializers=weights, opset_imports=opsets, name="subgraph")
        graph = view.clone()
        for node in graph:
            for value in node.outputs:  # The runtime infers these from the feeds, whose sizes may differ.
                value.type = value.shape = value.doc_string = None
            if not keep_memcpy and node.op_type.startswith("Memcpy"):
                node.op_type = "Identity"
        used_feeds = {str(value.name): feeds[str(value.name)] for value in inputs}
        for value, feed in zip(graph.inputs, used_feeds.values(), strict=True):
            _declare_input(value, feed)
        ir_version = max(self._model.ir_version, MIN_IR_VERSION)
        model = ir.Model(graph, ir_version=ir_version, functions=list(self._model.functions.values()))
        return Subgraph(to_proto(model), self.folder, used_feeds)

    def _value(self, name: str) -> ir.Value:
        if name not in self._values:
            raise _unknown_value_error(name)
        return self._values[name]


def input_names(node: ir.Node) -> list[str]:
    """Returns the names of the node's inputs, and of what its subgraphs read from outside."""
    return [value.name for value in _read_values(node) if value.name]


def output_names(node: ir.Node) -> list[str]:
    return [value.name for value in node.outputs if value.name]


def _read_values(node: ir.Node) -> list[ir.Value]:
    values = [value for value in node.inputs if value is not None]
    for attribute in node.attributes.values():
        if isinstance(body := attribute.value, ir.Graph):
            local = set(defined_values(body))
            values += [value for inner in body for value in _read_values(inner) if value not in local]
    return values


def _ancestors(outputs: Sequence[ir.Value], stop_at: Collection[str]) -> tuple[list[ir.Node], list[ir.Value]]:
    """Returns the nodes that lead to `outputs`, in topological order, and the values that none of them produces."""
    nodes: list[ir.Node] = []
    sources: list[ir.Value] = []
    seen: set[ir.Value] = set()
    # A node goes on the stack below its inputs, so that it comes off after all that it depends on.
    stack: list[ir.Value | ir.Node] = [*reversed(outputs)]
    while stack:
        item = stack.pop()
        if isinstance(item, ir.Node):
            nodes.append(item)
        elif item not in seen:
            producer = None if item.name in stop_at else item.producer()
            if producer is None:
                seen.add(item)
                sources.append(item)
            else:
                seen.update(producer.outputs)
                stack += [producer, *reversed(_read_values(producer))]
    return nodes, sources


def _declare_input(value: ir.Value, feed: Value) -> None:
    value.doc_string = None  # A subgraph uses it to name the feed that an input takes.
    if isinstance(feed, np.ndarray):
        set_tensor_type(value, element_name(feed), feed.shape)
    elif not has_type(value):
        raise RooflightError(
            "value-not-a-tensor", "'{name}' is not a tensor, so what reads it cannot run alone.", name=value.name
        )


def _unknown_value_error(name: str | None) -> RooflightError:
    return RooflightError(
        "value-not-known", "The value of '{name}' is not known, so what reads it cannot run alone.", name=name
    )
