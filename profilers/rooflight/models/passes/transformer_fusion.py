"""The worker's side of `fuse-transformer`."""

from collections import Counter
from pathlib import Path
from typing import Any
from unittest import mock

import onnx
from onnxruntime.transformers.fusion_options import FusionOptions
from onnxruntime.transformers.optimizer import optimize_by_fusion

from rooflight.execution.worker.job import Job, Json
from rooflight.models import walk, weights

_RECIPE = "bert"  # the one that finds its sizes in the graph; it also fuses the norms and GELUs of other families
_MICROSOFT = "com.microsoft"


def fuse(job: Job) -> Json:
    """Says how many of each fused op it added."""
    job.report("Running ONNX Runtime's transformer optimiser")
    folder, model = Path(job.request["folder"]), onnx.load(job.request["skeleton"], load_external_data=False)
    before = _fused_ops(model)
    _tidy(model)
    options = FusionOptions(_RECIPE)
    options.enable_rotary_embeddings = False  # it takes cos and sin on trust; fuse-rotary does not
    read = onnx.numpy_helper.to_array

    def read_when_needed(tensor: onnx.TensorProto, *_: object) -> Any:
        return weights.to_array(tensor, folder) if weights.extent(tensor) else read(tensor)

    # The optimiser copies the whole model many times over, and looks at few of its weights.
    with mock.patch.object(onnx.numpy_helper, "to_array", read_when_needed):
        model = optimize_by_fusion(model, _RECIPE, optimization_options=options).model
    if added := _fused_ops(model) - before:
        if all(opset.domain != _MICROSOFT for opset in model.opset_import):
            model.opset_import.append(onnx.helper.make_opsetid(_MICROSOFT, 1))
        weights.save_model(model, folder, Path(job.request["save_to"]), single_file=False)
    return {"added": dict(added.most_common())}


def _tidy(model: onnx.ModelProto) -> None:
    """The optimiser takes a missing `keepdims` for 0, and goes through every node to find each constant."""
    for node in walk.nodes(model.graph):
        if node.op_type == "ReduceMean" and all(each.name != "keepdims" for each in node.attribute):
            node.attribute.append(onnx.helper.make_attribute("keepdims", 1))
    graph, outputs = model.graph, {each.name for each in model.graph.output}
    for index in reversed(range(len(graph.node)) if model.ir_version >= 4 else ()):
        node = graph.node[index]
        if node.op_type == "Constant" and node.attribute[0].HasField("t") and node.output[0] not in outputs:
            graph.initializer.append(node.attribute[0].t)
            graph.initializer[-1].name = node.output[0]
            del graph.node[index]


def _fused_ops(model: onnx.ModelProto) -> Counter[str]:
    return Counter(node.op_type for node in walk.nodes(model.graph) if node.domain or "Normalization" in node.op_type)
