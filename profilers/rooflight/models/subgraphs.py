"""Cuts a few nodes out of a model, as a model of their own."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from rooflight.errors import RooflightError
from rooflight.execution.worker.subgraph import SavedSubgraph
from rooflight.execution.worker.values import Value, element_name, save_values
from rooflight.models import walk, weights
from rooflight.models.describe import SMALL_SIZE
from rooflight.records import elements


@dataclass(frozen=True)
class Subgraph:
    proto: onnx.ModelProto
    folder: Path  # that its weights refer into
    feeds: dict[str, Value]  # the worker fills any other input itself
    on_host: tuple[str, ...] = ()  # the outputs that belong in the host's memory

    def save(self, folder: Path, name: str) -> SavedSubgraph:
        """Writes it for a worker, and says where."""
        model, feeds = folder / f"{name}.onnx", folder / f"{name}.npz"
        weights.save_model(self.proto, self.folder, model, single_file=False)
        inputs = {info.name: info.doc_string or info.name for info in self.proto.graph.input}
        save_values(feeds, self.feeds)
        types = {info.name: info.type.tensor_type for info in self.proto.graph.input if info.name in inputs.values()}
        filled = {
            name: (elements.from_onnx(each.elem_type) or "", [dim.dim_value for dim in each.shape.dim])
            for name, each in types.items()
            if name not in self.feeds
        }
        return SavedSubgraph(model, feeds, inputs, filled, self.on_host)

    def edited(self) -> "Subgraph":
        """A copy whose graph may be changed."""
        proto = onnx.ModelProto()
        proto.CopyFrom(self.proto)
        return replace(self, proto=proto)


class SubgraphExtractor:
    """A model, indexed so that many subgraphs can be cut from it. Its weights refer into `folder`."""

    def __init__(self, proto: onnx.ModelProto, folder: Path) -> None:
        self.proto, self.folder = proto, folder
        graphs = list(walk.graphs(proto.graph))
        self.nodes = [node for graph in reversed(graphs) for node in graph.node]
        self.producers = {name: node for node in self.nodes for name in node.output if name}
        self.weights = {tensor.name: tensor for graph in graphs for tensor in graph.initializer}
        self._sparse = {tensor.values.name: tensor for graph in graphs for tensor in graph.sparse_initializer}
        self._declared = {info.name: info for graph in graphs for info in (*graph.value_info, *graph.input)}
        # Only these can be made outputs; the rest live inside an If or a Loop.
        self.outermost = {name for node in proto.graph.node for name in node.output}

    def cut(self, outputs: Sequence[str], feeds: Mapping[str, Value]) -> Subgraph:
        """All that lies between `feeds` and `outputs`."""
        graph = onnx.GraphProto(name="subgraph")
        for name, node in self._ancestry(outputs, feeds):
            if node:
                graph.node.append(node)
            elif name in feeds:
                graph.input.append(self._input(name, feeds[name]))
            elif name in self.weights:
                graph.initializer.append(self.weights[name])
            elif name in self._sparse:
                graph.sparse_initializer.append(self._sparse[name])
            else:
                raise RooflightError(f"The value of '{name}' is not known, so what reads it cannot run alone.")
        graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs)
        imports, functions = self.proto.opset_import, self.proto.functions
        ir_version = max(self.proto.ir_version, 4)  # before that, weights had to be listed as inputs too
        proto = helper.make_model(graph, opset_imports=imports, functions=functions, ir_version=ir_version)
        return Subgraph(proto, self.folder, {info.name: feeds[info.name] for info in graph.input})

    def _ancestry(self, outputs: Sequence[str], stops: Collection[str]) -> Iterator[tuple[str, onnx.NodeProto | None]]:
        """Each node after those that it reads, and each value that no node among them makes."""
        seen: set[str] = set()
        pending = [(name, False) for name in reversed(outputs)]
        while pending:
            name, ready = pending.pop()
            node = None if name in stops else self.producers.get(name)
            if ready:
                yield name, node
            elif name not in seen:
                seen.update(node.output if node else [name])
                pending += [(name, True), *((read, False) for read in reversed(reads(node) if node else []))]

    def _input(self, name: str, value: Value) -> onnx.ValueInfoProto:
        if isinstance(value, np.ndarray):
            return tensor_info(name, element_name(value), value.shape)
        if name not in self._declared:
            raise RooflightError(f"'{name}' is not a tensor, so what reads it cannot run alone.")
        return onnx.ValueInfoProto(name=name, type=self._declared[name].type)


def reads(node: onnx.NodeProto) -> list[str]:
    """Its inputs, and what its bodies take from around it."""
    names = [name for name in node.input if name]
    for body in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
        own = {each.name for each in (*body.input, *body.initializer)} | {n for each in body.node for n in each.output}
        used = [*(name for each in body.node for name in reads(each)), *(output.name for output in body.output)]
        names += [name for name in used if name not in own]
    return names


def tensor_info(name: str, dtype: str, shape: Sequence[int]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, elements.ELEMENTS[dtype].onnx, shape)


def with_fixed_steering(subgraph: Subgraph) -> Subgraph:
    """Makes constants of shapes, axes and bounds, as a compiler that knows the model's input shapes does."""
    steering = {
        name: value
        for name, value in subgraph.feeds.items()
        if isinstance(value, np.ndarray) and value.dtype.kind == "i" and value.size <= SMALL_SIZE
    }
    if len(steering) == len(subgraph.feeds):  # it would be worked out once, at load time
        return subgraph
    fixed = subgraph.edited()
    graph = fixed.proto.graph
    graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in steering.items())
    del graph.input[:]
    graph.input.extend(info for info in subgraph.proto.graph.input if info.name not in steering)
    return replace(fixed, feeds={name: value for name, value in subgraph.feeds.items() if name not in steering})


def repeated(subgraph: Subgraph, times: int, own_inputs: bool) -> Subgraph:
    """So many copies in one graph, which share the cost of a call.

    A compiler merges copies that read the same inputs. With `own_inputs` each has its own names for them, and an
    input's doc string names the value that it takes.
    """
    source, result = subgraph.proto.graph, subgraph.edited()
    graph = result.proto.graph
    private = {name for node in source.node for name in node.output if name} | {
        info.name for info in source.input if own_inputs
    }
    for copy in range(1, times):
        names = {name: f"{name}#{copy}" for name in private}
        for original in source.node:
            node = graph.node.add()
            node.CopyFrom(original)
            node.name = f"{original.name or original.output[0]}#{copy}"
            node.input[:] = [names.get(name, name) for name in original.input]
            node.output[:] = [names.get(name, name) for name in original.output]
        for ends, originals in ((graph.input, source.input), (graph.output, source.output)):
            for info in (info for info in originals if info.name in names):
                ends.append(info)
                ends[-1].name, ends[-1].doc_string = names[info.name], info.name
    on_host = tuple(info.name for info in graph.output if (info.doc_string or info.name) in subgraph.on_host)
    return replace(result, on_host=on_host)


def single(op: str, dtype: str, shape: Sequence[int], on_host: bool = False) -> Subgraph:
    """y = op(x), for an op to which the values of x make no difference."""
    x, y = (tensor_info(name, dtype, shape) for name in "xy")
    graph = helper.make_graph([helper.make_node(op, ["x"], ["y"], op)], op, [x], [y])
    proto = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    return Subgraph(proto, Path(), {}, ("y",) * on_host)


def trivial() -> Subgraph:
    """It does next to nothing, so its time is the floor of any way of timing."""
    return single("Relu", "float32", [4])
