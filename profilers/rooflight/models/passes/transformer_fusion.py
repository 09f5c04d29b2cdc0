"""Runs ONNX Runtime's transformer optimizer on a skeleton. It loads the runtime, so only a worker imports it."""

from collections import Counter
from pathlib import Path
from typing import Any

import onnx
import onnx_ir as ir
from onnx_ir.passes.common import LiftConstantsToInitializersPass
from onnxruntime.transformers.fusion_options import FusionOptions
from onnxruntime.transformers.onnx_model_bert import BertOnnxModel

from rooflight.models import walk, weights
from rooflight.models.ir import apply_passes

MICROSOFT_DOMAIN = "com.microsoft"


def fuse_transformer(skeleton: Path, folder: Path, save_to: Path) -> dict[str, int]:
    """Returns how many of each fused op were added. If there are any, the fused model is written to `save_to`."""
    model = apply_passes(onnx.load(skeleton, load_external_data=False), folder, PrepareForFusionPass())
    before = _count_fused_ops(model)
    options = FusionOptions("bert")
    options.enable_rotary_embeddings = False  # It does not check cos and sin, as the fuse-rotary fix does.
    optimizer = SkeletonOptimizer(model, folder)
    optimizer.optimize(options)
    optimizer.topological_sort()
    model = optimizer.model
    if added := _count_fused_ops(model) - before:
        if all(opset.domain != MICROSOFT_DOMAIN for opset in model.opset_import):
            model.opset_import.append(onnx.helper.make_opsetid(MICROSOFT_DOMAIN, 1))
        weights.save_model(model, folder, save_to, single_file=False)
    return dict(added.most_common())


class SkeletonOptimizer(BertOnnxModel):  # type: ignore[misc]
    """The optimizer for BERT, which finds its sizes in the graph and also fuses other families' norms and GELUs.

    It copies the whole model many times and looks at few weights, so a weight is read only when it asks for it.
    """

    model: onnx.ModelProto

    def __init__(self, model: onnx.ModelProto, folder: Path) -> None:
        super().__init__(model)
        self._folder = folder

    def get_initializer(self, name: str) -> onnx.TensorProto | None:
        tensor: onnx.TensorProto | None = super().get_initializer(name)
        if tensor is not None and weights.extent(tensor):
            return weights.loaded_copy(tensor, self._folder)
        return tensor

    def remove_initializer(self, tensor: onnx.TensorProto) -> None:
        # `tensor` may be a loaded copy, which does not equal the reference in the graph.
        super().remove_initializer(super().get_initializer(tensor.name))

    def infer_runtime_shape(self, *arguments: Any, **options: Any) -> Any:
        # Shape inference reads initializers directly, so it is given a model that has inputs in their place.
        model = self.model
        self.model = _with_weights_as_inputs(model)
        try:
            return super().infer_runtime_shape(*arguments, **options)
        finally:
            self.model = model


class PrepareForFusionPass(ir.passes.InPlacePass):
    """Puts a model in the form that the optimizer reads correctly and quickly."""

    def call(self, model: ir.Model) -> ir.passes.PassResult:
        if model.ir_version >= 4:  # Before that, every initializer had to be an input too.
            # The optimizer goes through every Constant node each time that it looks for a constant.
            LiftConstantsToInitializersPass(size_limit=0)(model)
        for node in model.graph.all_nodes():
            if node.op_type == "ReduceMean" and "keepdims" not in node.attributes:
                node.attributes.add(ir.AttrInt64("keepdims", 1))  # The optimizer takes the default for 0.
            for name, attribute in list(node.attributes.items()):
                if isinstance(attribute.value, ir.ExternalTensor):  # It reads these without `get_initializer`.
                    node.attributes[name] = ir.AttrTensor(name, ir.tensor(attribute.value.numpy()))
        return ir.passes.PassResult(model, modified=True)


def _with_weights_as_inputs(model: onnx.ModelProto) -> onnx.ModelProto:
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    inputs = {info.name for info in copy.graph.input}
    for graph in walk.graphs(copy.graph):
        for index, tensor in reversed(list(enumerate(graph.initializer))):
            if weights.extent(tensor):
                if tensor.name not in inputs:
                    info = onnx.helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
                    copy.graph.input.append(info)
                del graph.initializer[index]
    return copy


def _count_fused_ops(model: onnx.ModelProto) -> Counter[str]:
    return Counter(node.op_type for node in walk.nodes(model.graph) if node.domain or "Normalization" in node.op_type)
