"""A model under conversion. Its weights stay on disk until a recipe reads them, one at a time."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import onnx
from numpy.typing import NDArray

from rooflight.execution.worker.task import Job
from rooflight.models import walk, weights
from rooflight.models.dtypes.order import Order
from rooflight.records.elements import ELEMENTS

T = TypeVar("T")
_REPORTS = 50
_FIRST_IR_WITH_CONSTANTS = 4  # before it, every initializer had to be an input too


class Draft:
    def __init__(self, job: Job, order: Order) -> None:
        self.job, self.order, self.folder = job, order, Path(order.folder)
        self.notes: list[str] = []
        self.input_types: dict[str, str] = {}
        self._before: defaultdict[str, list[onnx.NodeProto]] = defaultdict(list)
        self._after: defaultdict[str, list[list[onnx.NodeProto]]] = defaultdict(list)
        self._removed: set[str] = set()
        self.adopt(onnx.ModelProto.FromString(Path(order.skeleton).read_bytes()))

    def adopt(self, model: onnx.ModelProto) -> None:
        """Goes on with `model`, in which every constant becomes an initializer that no input can override."""
        self.model = model
        model.ir_version = max(model.ir_version, _FIRST_IR_WITH_CONSTANTS)
        self.constants: dict[str, onnx.TensorProto] = {}
        self._owners: dict[str, onnx.GraphProto] = {}
        for graph in walk.graphs(model.graph):
            _lift_constants(graph)
            for tensor in graph.initializer:
                self.constants[tensor.name], self._owners[tensor.name] = tensor, graph
            _remove(graph.input, [info.name in self.constants for info in graph.input])
        self._names = {*self.constants, *(info.name for graph in walk.graphs(model.graph) for info in graph.input)}
        self._names.update(name for node in self.nodes() for name in (node.name, *node.output))
        for node in self.nodes():
            if not node.name or node.op_type == "Constant":  # plans go by name, and only these may lack their own
                node.name = self.fresh(f"{node.output[0]}_{node.op_type}")

    def nodes(self) -> list[onnx.NodeProto]:
        return list(walk.nodes(self.model.graph))

    def tracked(self, items: Sequence[T]) -> Iterator[T]:
        """The items, with progress reported as they are taken."""
        for index, item in enumerate(items):
            if not index % (len(items) // _REPORTS + 1):
                self.job.report(f"Converting to {self.order.dtype}", index / len(items))
            yield item

    def read(self, name: str) -> NDArray[Any]:
        return weights.to_array(self.constants[name], self.folder)

    def fresh(self, name: str) -> str:
        """A name for a new node or value."""
        while name in self._names:
            name += "_"
        self._names.add(name)
        return name

    def derive(self, source: str, suffix: str, array: NDArray[Any]) -> str:
        """Adds a constant that is in scope wherever `source` is, and gives its name."""
        name, graph = self.fresh(f"{source}_{suffix}"), self._owners.get(source, self.model.graph)
        tensor = graph.initializer.add(name=name, dims=array.shape, data_type=ELEMENTS[array.dtype.name].onnx)
        tensor.raw_data = array.tobytes()  # in place: appending a finished tensor takes four times as long
        self.constants[name], self._owners[name] = tensor, graph
        return name

    def compute(self, source: str, op: str, inputs: Iterable[str], **attributes: Any) -> str:
        """Plans a node that restores the constant `source` from derived ones, and gives its output."""
        first, restored = self._owners[source].node[0], self.fresh(f"{source}_restored")
        self._before[first.name].insert(0, self._node(op, inputs, [restored], attributes))
        return restored

    def before(self, node: onnx.NodeProto, op: str, inputs: Iterable[str], *outputs: str, **attributes: Any) -> str:
        """Plans a new node just before `node`, and gives its first output. `settle` puts it there."""
        self._before[node.name].append(self._node(op, inputs, outputs, attributes))
        return outputs[0]

    def after(self, node: onnx.NodeProto, op: str, inputs: Iterable[str], *outputs: str, **attributes: Any) -> str:
        """The same just after `node`, once an output of it has been diverted."""
        self._after[node.name][0].append(self._node(op, inputs, outputs, attributes))
        return outputs[0]

    def divert(self, node: onnx.NodeProto, suffix: str, place: int = 0) -> tuple[str, str]:
        """Renames an output, so that a node after this one can make the old name. Gives the new name and the old."""
        old = node.output[place]
        self._after[node.name].insert(0, [])  # what makes it must come before whatever was planned to read it
        node.output[place] = self.fresh(f"{old}_{suffix}")
        return node.output[place], old

    def remove(self, node: onnx.NodeProto) -> None:
        self._removed.add(node.name)

    def settle(self) -> None:
        """Adds and removes the planned nodes, and drops the constants that nothing reads any more."""
        graphs = list(walk.graphs(self.model.graph))
        for graph in graphs:
            for index, name in reversed(list(enumerate(node.name for node in graph.node))):
                for new in reversed([new for group in self._after.pop(name, []) for new in group]):
                    graph.node.insert(index + 1, new)
                if name in self._removed:
                    del graph.node[index]
                for new in reversed(self._before.pop(name, [])):
                    graph.node.insert(index, new)
        readers = self.readers()
        for graph in graphs:
            _remove(graph.initializer, [tensor.name not in readers for tensor in graph.initializer])
        self.constants = {name: tensor for name, tensor in self.constants.items() if name in readers}

    def readers(self) -> dict[str, list[onnx.NodeProto | None]]:
        """Of each value that is used. None stands for a graph that gives it as an output."""
        found: dict[str, list[onnx.NodeProto | None]] = {}
        for graph in walk.graphs(self.model.graph):
            for node in graph.node:
                for name in filter(None, node.input):
                    found.setdefault(name, []).append(node)
            for info in graph.output:
                found.setdefault(info.name, []).append(None)
        return found

    def _node(self, op: str, inputs: Iterable[str], outputs: Iterable[str], attributes: Any) -> onnx.NodeProto:
        first, *others = outputs
        return onnx.helper.make_node(op, list(inputs), [first, *others], self.fresh(f"{first}_{op}"), **attributes)


def attribute(node: onnx.NodeProto, name: str, default: Any = None) -> Any:
    return next((onnx.helper.get_attribute_value(each) for each in node.attribute if each.name == name), default)


def _lift_constants(graph: onnx.GraphProto) -> None:
    outputs, lifted = {info.name for info in graph.output}, []
    for node in graph.node:
        tensor = _constant_tensor(node) if node.op_type == "Constant" and node.output[0] not in outputs else None
        lifted.append(tensor is not None)
        if tensor is not None:
            graph.initializer.append(tensor)
            graph.initializer[-1].name = node.output[0]
    _remove(graph.node, lifted)


def _constant_tensor(node: onnx.NodeProto) -> onnx.TensorProto | None:
    given = node.attribute[0]
    if dtype := {"value_int": "int64", "value_float": "float32"}.get(given.name.removesuffix("s")):
        return onnx.numpy_helper.from_array(np.asarray(onnx.helper.get_attribute_value(given), dtype))
    return given.t if given.HasField("t") else None


def _remove(items: Any, unwanted: list[bool]) -> None:
    for index in reversed(np.flatnonzero(unwanted).tolist()):
        del items[index]
