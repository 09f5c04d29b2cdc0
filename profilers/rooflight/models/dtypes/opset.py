"""Raises a model's opset to one that has the ops and types that a recipe needs."""

from pathlib import Path

import onnx
import onnx_ir as ir

from rooflight.errors import RooflightError
from rooflight.models import walk
from rooflight.models.dtypes.editing import lift_constants
from rooflight.models.ir import to_ir, to_proto
from rooflight.models.passes.make_names_unique import MakeNamesUniquePass

_HIDDEN_DOMAIN = "rooflight.hidden"
MAX_REASON_LENGTH = 300


def raise_opset(model: ir.Model, version: int, needed_by: str) -> None:
    """Raises the opset to `version`, if it is lower. Nodes and values keep their names, but become new objects.

    Raises:
        RooflightError: ONNX cannot convert the model. The message names the dtype `needed_by`.
    """
    old_version = model.opset_imports.setdefault("", version)  # A model may have only ops of other domains.
    if old_version >= version:
        return
    try:
        converted = _convert_version(to_proto(model), old_version, version)
    except Exception as error:  # The converter raises many kinds of error.
        raise RooflightError(
            "opset-not-raised",
            "{dtype} needs opset {opset}, and ONNX could not raise this model from opset {old_opset} ({reason}). "
            "Export it at opset {opset}.",
            dtype=needed_by,
            opset=version,
            old_opset=old_version,
            reason=" ".join(str(error).split()).rpartition("failed: ")[2][:MAX_REASON_LENGTH],
        ) from error
    upgraded = to_ir(converted, Path())  # It needs no folder, because it gets the original's tensors.
    _carry_over(model, upgraded)
    model.graph = upgraded.graph
    model.ir_version = max(model.ir_version, onnx.helper.find_min_ir_version_for(converted.opset_import, True))
    lift_constants(model)
    MakeNamesUniquePass()(model)  # The nodes that the converter adds have no names.


def _convert_version(proto: onnx.ModelProto, old_version: int, version: int) -> onnx.ModelProto:
    # ONNX Runtime keeps a few ops of its own in ONNX's domain. The converter stops at them, unless they are hidden.
    proto.opset_import.append(onnx.helper.make_opsetid(_HIDDEN_DOMAIN, 1))
    for node in walk.nodes(proto.graph):
        if not node.domain and not onnx.defs.has(node.op_type, old_version, ""):
            node.domain = _HIDDEN_DOMAIN
    converted = onnx.version_converter.convert_version(proto, version)
    for node in walk.nodes(converted.graph):
        if node.domain == _HIDDEN_DOMAIN:
            node.domain = ""
    converted.opset_import.remove(next(each for each in converted.opset_import if each.domain == _HIDDEN_DOMAIN))
    # The converter declares the shapes that it inferred, and a runtime would then hold the outputs to them.
    converted.graph.ClearField("output")
    converted.graph.output.extend(proto.graph.output)
    return converted


def _carry_over(original: ir.Model, upgraded: ir.Model) -> None:
    """Gives the upgraded model the original's metadata, and its tensors, which know where their files are."""
    upgraded.graph.metadata_props.update(original.graph.metadata_props)
    metadata = {node.name: node.metadata_props for node in original.graph.all_nodes() if node.name}
    for node in upgraded.graph.all_nodes():
        node.metadata_props.update(metadata.get(node.name or "", {}))
    constants = {name: value for graph in original.graphs() for name, value in graph.initializers.items()}
    for graph in upgraded.graphs():
        for name, value in graph.initializers.items():
            if name in constants:
                value.const_value = constants[name].const_value
