"""A model under conversion. Its weights stay on disk until a recipe reads them, one at a time."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from rooflight import elements
from rooflight.dtypes.order import Order
from rooflight.model import walk, weights
from rooflight.worker.job import Job

_FIRST_IR_WITH_CONSTANTS = 4  # before it, every initializer had to be an input too


class Draft:
    def __init__(self, job: Job, order: Order) -> None:
        self.job, self.order, self.folder = job, order, Path(order.folder)
        self.notes: list[str] = []
        self.input_types: dict[str, str] = {}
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

    def nodes(self) -> list[onnx.NodeProto]:
        return list(walk.nodes(self.model.graph))

    def report(self, done: float | None = None) -> None:
        self.job.report(f"Converting to {self.order.dtype}", done)

    def read(self, name: str) -> NDArray[Any]:
        return weights.to_array(self.constants[name], self.folder)

    def fresh(self, name: str) -> str:
        """A name for a new node or value."""
        while name in self._names:
            name += "_"
        self._names.add(name)
        return name

    def derive(self, source: str, suffix: str, array: NDArray[Any]) -> str:
        """Adds a constant that is in scope wherever the constant `source` is, and gives its name."""
        name, graph = self.fresh(f"{source}_{suffix}"), self._owners[source]
        graph.initializer.append(onnx.numpy_helper.from_array(array, name))
        self.constants[name], self._owners[name] = graph.initializer[-1], graph
        return name

    def node(self, op: str, inputs: Iterable[str], output: str, **attributes: Any) -> onnx.NodeProto:
        return onnx.helper.make_node(op, list(inputs), [output], self.fresh(f"{output}_{op}"), **attributes)

    def drop_unused_constants(self) -> None:
        graphs = list(walk.graphs(self.model.graph))
        used = {name for node in self.nodes() for name in node.input}
        used.update(info.name for graph in graphs for info in graph.output)
        for graph in graphs:
            _remove(graph.initializer, [tensor.name not in used for tensor in graph.initializer])
        self.constants = {name: tensor for name, tensor in self.constants.items() if name in used}

    def stored(self) -> str | None:
        """The element type that holds most of the weights."""
        counts: Counter[str | None] = Counter()
        packed = {node.input[1]: node for node in self.nodes() if node.op_type == "MatMulNBits"}
        for name, tensor in self.constants.items():
            dtype, size = elements.from_onnx(tensor.data_type), int(np.prod(tensor.dims))
            if name in packed:
                bits = attribute(packed[name], "bits", 4)
                dtype, size = f"int{bits}", size * 8 // bits
            if dtype not in ("int64", "int32", "bool", "string"):  # shapes, indices and masks are not weights
                counts[dtype] += size
        return max(counts, key=counts.__getitem__, default=None)


def attribute(node: onnx.NodeProto, name: str, default: Any = None) -> Any:
    return next((onnx.helper.get_attribute_value(each) for each in node.attribute if each.name == name), default)


def insert_nodes(graph: onnx.GraphProto, added: list[tuple[int, onnx.NodeProto]]) -> None:
    """Puts each new node before the one that has its index now. The old ones are not copied, so edits to them hold."""
    for index, node in sorted(added, key=lambda pair: pair[0])[::-1]:
        graph.node.insert(index, node)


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
