"""Converts between a skeleton and an onnx-ir model. In both, the large tensors stay on disk."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from numpy.typing import NDArray

from rooflight.models import walk, weights
from rooflight.records import elements

_MAP_TYPE_KEY = "rooflight.map_type"


class StoredTensor(ir.ExternalTensor):
    """A tensor that is read from its file at every use, so that it holds neither memory nor an open file.

    onnx-ir's own reader refuses links that leave the model's folder, as those in Hugging Face's cache do.
    `external.check_weights` has already checked where every reference leads.
    """

    def numpy(self) -> NDArray[Any]:
        return weights.to_array(ir.serde.serialize_tensor(self), Path(self.base_dir))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.numpy(), dtype)

    def tobytes(self) -> bytes:
        where = weights.Extent(str(self.location), self.offset or 0, self.length or self.nbytes)
        return b"".join(weights.chunks(where, Path(self.base_dir)))

    def tofile(self, file: Any) -> None:
        file.write(self.tobytes())


def apply_passes(proto: onnx.ModelProto, folder: Path, *passes: ir.passes.PassBase) -> onnx.ModelProto:
    """Returns the skeleton that the passes make of `proto`, which is left as it is."""
    model = to_ir(proto, folder)
    for each in passes:
        model = each(model).model
    return to_proto(model)


def to_ir(proto: onnx.ModelProto, folder: Path) -> ir.Model:
    """Returns an editable model for a skeleton whose references point into `folder`. `proto` is left as it is."""
    copy = onnx.ModelProto()
    copy.CopyFrom(proto)  # onnx-ir writes to the protos of the tensors that it renames.
    _expand_sparse_tensors(copy, folder)
    _hide_map_types(copy)
    for opset in copy.opset_import:
        if opset.domain == "ai.onnx":  # onnx-ir gives every standard node the empty domain.
            opset.domain = ""
    model = ir.serde.deserialize_model(copy)
    for graph in model.graphs():
        for value in graph.initializers.values():
            if isinstance(value.const_value, ir.ExternalTensor):
                value.const_value = _stored_tensor(value.const_value, folder)
    for owner in (model.graph, *(function.graph for function in model.functions.values())):
        for node in owner.all_nodes():
            for name, attribute in list(node.attributes.items()):
                if isinstance(attribute.value, ir.ExternalTensor):
                    node.attributes[name] = ir.AttrTensor(name, _stored_tensor(attribute.value, folder))
    return model


def to_proto(model: ir.Model) -> onnx.ModelProto:
    """Returns a skeleton for `weights.save_model`. Tensors on disk stay references; new ones hold their bytes."""
    proto = ir.serde.serialize_model(model)
    _restore_map_types(proto)
    return proto


def root_cause(error: BaseException) -> BaseException:
    """Returns the reason for an error of onnx-ir's, which it wraps in others that quote whole graphs."""
    return root_cause(error.__cause__) if error.__cause__ else error


def set_tensor_type(value: ir.Value, dtype: str, shape: Sequence[int]) -> None:
    value.type, value.shape = ir.TensorType(ir.DataType(elements.ELEMENTS[dtype].onnx)), ir.Shape(shape)


def has_type(value: ir.Value) -> bool:
    """Returns whether the model declares the value's type, which may be a map type that onnx-ir does not see."""
    return value.type is not None or _MAP_TYPE_KEY in value.metadata_props


def _stored_tensor(tensor: ir.ExternalTensor, folder: Path) -> StoredTensor:
    return StoredTensor(
        tensor.location,
        tensor.offset,
        tensor.length,
        tensor.dtype,
        shape=tensor.shape,
        name=tensor.name,
        doc_string=tensor.doc_string,
        metadata_props=tensor.metadata_props,
        base_dir=folder,
    )


def _hide_map_types(model: onnx.ModelProto) -> None:
    """Moves each map type, such as a classifier's output has, into metadata, because onnx-ir cannot hold it."""
    for info in _value_infos(model):
        if _holds_map(info.type):
            info.metadata_props.add(key=_MAP_TYPE_KEY, value=info.type.SerializeToString().hex())
            info.ClearField("type")


def _restore_map_types(model: onnx.ModelProto) -> None:
    for info in _value_infos(model):
        for entry in list(info.metadata_props):
            if entry.key == _MAP_TYPE_KEY:
                info.type.ParseFromString(bytes.fromhex(entry.value))
                info.metadata_props.remove(entry)


def _value_infos(model: onnx.ModelProto) -> Iterator[onnx.ValueInfoProto]:
    for graph in walk.graphs(model.graph):
        yield from (*graph.input, *graph.output, *graph.value_info)


def _holds_map(declared: onnx.TypeProto) -> bool:
    kind: str | None = declared.WhichOneof("value")
    if kind in ("sequence_type", "optional_type"):
        return _holds_map(getattr(declared, kind).elem_type)
    return kind == "map_type"


def _expand_sparse_tensors(model: onnx.ModelProto, folder: Path) -> None:
    """Makes sparse constants dense, as runtimes do on loading, because onnx-ir cannot hold them."""
    function_nodes = [node for function in model.functions for node in function.node]
    roots = [model.graph, *(body for node in function_nodes for body in walk.bodies(node))]
    graphs = [graph for root in roots for graph in walk.graphs(root)]
    for graph in graphs:
        graph.initializer.extend(_dense_tensor(sparse, folder) for sparse in graph.sparse_initializer)
    for node in (*function_nodes, *(node for graph in graphs for node in graph.node)):
        if node.op_type == "Constant" and node.attribute and node.attribute[0].HasField("sparse_tensor"):
            dense = _dense_tensor(node.attribute[0].sparse_tensor, folder)
            node.attribute[0].CopyFrom(onnx.helper.make_attribute("value", dense))


def _dense_tensor(sparse: onnx.SparseTensorProto, folder: Path) -> onnx.TensorProto:
    values, indices = weights.to_array(sparse.values, folder), weights.to_array(sparse.indices, folder)
    dense = np.zeros(tuple(sparse.dims), values.dtype)
    if indices.ndim == 1:
        dense.flat[indices] = values
    else:
        dense[tuple(indices.T)] = values
    return onnx.numpy_helper.from_array(dense, sparse.values.name)
