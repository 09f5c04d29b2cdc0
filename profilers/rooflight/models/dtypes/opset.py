"""Raises a model's opset to one that has the ops and types that a recipe needs."""

import onnx

from rooflight.errors import RooflightError
from rooflight.models import walk
from rooflight.models.dtypes.draft import Draft
from rooflight.models.dtypes.signatures import opsets

_ASIDE = "rooflight.aside"


def require_opset(draft: Draft, version: int) -> None:
    old, order = opsets(draft.model).get("", 0), draft.order
    if old >= version:
        return
    if not old:  # every op is from another domain
        draft.model.opset_import.append(onnx.helper.make_opsetid("", version))
        return
    try:
        draft.adopt(_upgraded(draft.model, old, version))
    except Exception as error:
        said = " ".join(str(error).split()).rpartition("failed: ")[2][:300]
        raise RooflightError(
            f"{order.dtype} needs opset {version}, and ONNX could not raise this model from opset {old} ({said}). "
            f"Export it at opset {version}."
        ) from error
    draft.notes.append(f"The opset was raised from {old} to {version}, which {order.dtype} needs.")
    if order.max_opset and version > order.max_opset:
        draft.notes.append(f"This provider has no kernels past opset {order.max_opset}, so ops may run on the CPU.")


def _upgraded(original: onnx.ModelProto, old: int, version: int) -> onnx.ModelProto:
    model = onnx.ModelProto()
    model.CopyFrom(original)
    # ONNX Runtime keeps a few ops of its own in ONNX's domain, and the converter stops at them.
    model.opset_import.append(onnx.helper.make_opsetid(_ASIDE, 1))
    for node in walk.nodes(model.graph):
        if not node.domain and not onnx.defs.has(node.op_type, old, ""):
            node.domain = _ASIDE
    model = onnx.version_converter.convert_version(model, version)
    for node in walk.nodes(model.graph):
        node.domain = node.domain.replace(_ASIDE, "")
    model.opset_import.remove(next(each for each in model.opset_import if each.domain == _ASIDE))
    model.ir_version = max(original.ir_version, onnx.helper.find_min_ir_version_for(model.opset_import, True))
    # The converter loses functions, and states the shapes that it inferred, which a runtime then holds against it.
    model.functions.extend(original.functions[len(model.functions) :])
    model.graph.ClearField("output")
    model.graph.output.extend(original.graph.output)
    return model
