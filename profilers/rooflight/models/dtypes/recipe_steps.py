"""What a recipe is given, and the steps that several recipes start with. Each step returns its notes for the user."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import onnx_ir as ir

from rooflight import units
from rooflight.models.dtypes.calibration import Ranges
from rooflight.models.dtypes.int8 import Int8Scheme
from rooflight.models.dtypes.layers import find_layers, fold_weight_ops
from rooflight.models.dtypes.opset import raise_opset
from rooflight.models.dtypes.progress import Progress
from rooflight.models.dtypes.retype import retype


@dataclass(frozen=True)
class RecipeOptions:
    dtype: str  # It is spelled as in --dtype.
    int8_scheme: Int8Scheme
    max_opset: int | None  # The provider has no kernels past it.
    kv_cache: Collection[str]  # These inputs and outputs carry a KV cache.
    keep: Collection[str]  # These nodes stay at their precision.
    calibrate: Callable[[ir.Model, Collection[str]], Ranges]  # It measures the ranges of the named activations.
    calibration_note: str  # It tells the user which inputs `calibrate` runs.
    progress: Progress

    def nodes_to_convert(self, model: ir.Model) -> set[str]:
        return {str(node.name) for node in model.graph.all_nodes() if node.name not in self.keep}


def require_opset(model: ir.Model, version: int, options: RecipeOptions) -> list[str]:
    old_version = model.opset_imports.get("", version)
    raise_opset(model, version, options.dtype)
    if old_version >= version:
        return []
    notes = [f"The opset was raised from {old_version} to {version}, which {options.dtype} needs."]
    if options.max_opset and version > options.max_opset:
        notes.append(f"This provider has no kernels past opset {options.max_opset}, so ops may run on the CPU.")
    return notes


def prepare_layers(
    model: ir.Model, ops: Collection[str], options: RecipeOptions, dtypes: Collection[str] = ("float32",)
) -> list[str]:
    """Makes constants of the layers' weights, and converts the graph to fp32 if a layer is in none of `dtypes`."""
    fold_weight_ops(model, ops)
    if all(layer.dtype in dtypes for layer in find_layers(model, ops)):
        return []
    return upcast_notes(retype(model, "float32", progress=options.progress).converted)


def upcast_notes(converted: Collection[ir.Node]) -> list[str]:
    return [f"{units.count(len(converted), 'node')} in other float types went to fp32 first."] if converted else []
