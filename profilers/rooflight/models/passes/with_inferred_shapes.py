"""Runs passes that need to know shapes, and leaves none of the inferred shapes in the model."""

from contextlib import suppress

import onnx
import onnx_ir as ir

from rooflight.models import walk
from rooflight.models.ir import to_proto
from rooflight.models.passes.names import defined_values

MIN_OPSET = 15  # Before it, ONNX does not follow the arithmetic that makes a Reshape's target.
# Inference would stop at these ops of ONNX Runtime's, which ONNX does not know.
_SHAPE_KEEPING_OPS = ("RotaryEmbedding", "SimplifiedLayerNormalization", "FastGelu", "BiasGelu", "QuickGelu")
_INFERENCE_ERRORS = (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, RuntimeError, ValueError)


class WithInferredShapesPass(ir.passes.InPlacePass):
    """Gives values their symbolic shapes while `passes` run.

    The shapes are taken away again, because a runtime reuses a buffer wherever two sizes have the same name.
    """

    def __init__(self, *passes: ir.passes.InPlacePass) -> None:
        super().__init__()
        self._passes = passes

    def call(self, model: ir.Model) -> ir.passes.PassResult:
        declared = {value.name: value.shape for value in _values(model)}
        inferred = _infer(to_proto(model))
        for value in _values(model):
            if (found := inferred.get(value.name or "")) and value.producer():
                value.type = value.type or ir.serde.deserialize_type_proto_for_type(found)
                if found.tensor_type.HasField("shape"):
                    value.shape = ir.serde.deserialize_type_proto_for_shape(found)
        results = [each(model) for each in self._passes]
        for value in _values(model):
            if value.shape is not None and value.producer():
                value.shape = declared.get(value.name)
        return ir.passes.PassResult(model, modified=any(result.modified for result in results))


def _values(model: ir.Model) -> list[ir.Value]:
    return [value for graph in model.graphs() for value in defined_values(graph)]


def _infer(proto: onnx.ModelProto) -> dict[str, onnx.TypeProto]:
    """Returns the tensors' types by name. Where inference fails, they are those that the model declares."""
    for node in walk.nodes(proto.graph):
        if node.op_type in _SHAPE_KEEPING_OPS:
            node.CopyFrom(onnx.helper.make_node("Identity", node.input[:1], node.output[:1]))
    with suppress(*_INFERENCE_ERRORS):
        if any(not opset.domain and opset.version < MIN_OPSET for opset in proto.opset_import):
            proto = onnx.version_converter.convert_version(proto, MIN_OPSET)
    with suppress(*_INFERENCE_ERRORS):
        proto = onnx.shape_inference.infer_shapes(proto, data_prop=True)
    infos = (info for graph in walk.graphs(proto.graph) for info in (*graph.value_info, *graph.output))
    return {info.name: info.type for info in infos if info.type.HasField("tensor_type")}
