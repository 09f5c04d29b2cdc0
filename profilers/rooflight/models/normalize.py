"""Makes a model flat, sorted and uniquely named, so that a trace's events and values can be told apart.

Most exported models need no change, and never reach onnx-ir. Importing it and converting a language model of
some thousand nodes there and back takes several times as long as the rest of opening the model.
"""

from pathlib import Path

import onnx

from rooflight.models import structure


def is_normalized(model: onnx.ModelProto) -> bool:
    """Checks the model without changing it. Raises ValueError for a graph that cannot be run in any order."""
    is_sorted = structure.check_order(model.graph)
    return is_sorted and not structure.calls_functions(model) and structure.has_unique_names(model.graph)


def normalize(model: onnx.ModelProto, folder: Path, unique_names: bool = True) -> onnx.ModelProto:
    """Returns a normalized copy of a skeleton that refers into `folder`. Raises ValueError for a damaged model.

    Without `unique_names`, the copy has the same nodes in the same order, under the names that the file gives them.
    """
    from onnx_ir.passes.common import TopologicalSortPass

    from rooflight.models.ir import apply_passes, root_cause
    from rooflight.models.passes.inline_functions import InlineFunctionsPass
    from rooflight.models.passes.make_names_unique import MakeNamesUniquePass

    renaming = [MakeNamesUniquePass()] if unique_names else []
    try:
        normalized = apply_passes(model, folder, TopologicalSortPass(), InlineFunctionsPass(), *renaming)
    except RuntimeError as error:
        raise ValueError(root_cause(error)) from error
    structure.check_order(normalized.graph)  # The nodes of its functions were not checked before.
    return normalized
