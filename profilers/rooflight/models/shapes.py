"""Infers the shapes in a model's graph from the shapes of its inputs."""

import onnx
from google.protobuf.message import Error as ProtobufError

from rooflight.models import walk
from rooflight.models.describe import describe
from rooflight.models.dim_names import is_placeholder
from rooflight.models.file import ModelFile
from rooflight.models.propagate import propagate_shapes
from rooflight.records.graph import Graph


def with_shapes(model: ModelFile, input_shapes: dict[str, tuple[int, ...]]) -> Graph:
    """Returns the graph with inferred shapes. Other dimensions stay dynamic, as do all if inference fails."""
    proto = model.copy()
    sizes: dict[str, set[int]] = {}
    for info in proto.graph.input:
        if info.name in input_shapes and info.type.HasField("tensor_type"):
            tensor, shape = info.type.tensor_type, input_shapes[info.name]
            for dim, size in zip(tensor.shape.dim, shape, strict=False):
                sizes.setdefault(dim.dim_param, set()).add(size)
            tensor.CopyFrom(onnx.helper.make_tensor_type_proto(tensor.elem_type, shape).tensor_type)
    # Declared shapes carry inference past the ops that ONNX does not know.
    for graph in walk.graphs(proto.graph):
        for dim in (dim for info in (*graph.value_info, *graph.output) for dim in info.type.tensor_type.shape.dim):
            if dim.dim_value < 0 or (dim.dim_param and is_placeholder(dim.dim_param)):
                dim.Clear()
            elif dim.dim_param and len(sizes.get(dim.dim_param, ())) == 1:
                dim.dim_value = min(sizes[dim.dim_param])
    propagate_shapes(proto)
    try:
        return describe(onnx.shape_inference.infer_shapes(proto, data_prop=True))
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ProtobufError, ValueError, RuntimeError):
        return model.graph
