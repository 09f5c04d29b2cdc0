"""Replaces each unfused rotary embedding in a model with the fused op."""

from collections import Counter
from dataclasses import dataclass

import onnx

from rooflight.analysis.patterns.reader import Reader
from rooflight.analysis.patterns.rotary import rotations
from rooflight.experiments.fix.rotary.emit import FuseRotaryPass
from rooflight.experiments.fix.rotary.plan import plan_for
from rooflight.experiments.fix.rotary.tables import Tables
from rooflight.models.file import ModelFile
from rooflight.models.ir import apply_passes
from rooflight.models.shapes import with_shapes

STANDARD_OPSET = 23
MIN_OPSET = 11  # the first with Range


@dataclass(frozen=True)
class Fusion:
    """A model whose rotary embeddings were fused, with counts of those that were and were not."""

    model: onnx.ModelProto  # its weights are references, as in ModelFile.proto
    fused: int
    unproven: int  # how many of those have a cos or sin whose halves could differ
    left: Counter[str]  # how many were left as they are, by the reason


def fuse(
    model: ModelFile, standard: bool = False, may_pass_rest: bool = True, assume_equal_halves: bool = False
) -> Fusion:
    """Returns the fused model, which is right for any inputs unless `assume_equal_halves` is set.

    With `standard`, it uses opset 23's op. `may_pass_rest` says that the runtime's op can do a partial rotation.
    """
    reader = Reader(with_shapes(model, {}))
    tables = Tables(reader, model)
    plans, unproven, left = [], 0, Counter[str]()
    for rotation in rotations(reader):
        proven = not rotation.full_tables or all(
            tables.has_equal_halves(table, rotation.interleaved) for table in (rotation.cos, rotation.sin)
        )
        plan = plan_for(reader, rotation, 1 if proven or assume_equal_halves else 2, may_pass_rest)
        if model.graph.opsets.get("", 0) < MIN_OPSET:
            left[f"the model's opset is older than {MIN_OPSET}"] += 1
        elif isinstance(plan, str):
            left[plan] += 1
        else:
            plans.append(plan)
            unproven += not proven
    proto = apply_passes(model.proto, model.folder, FuseRotaryPass(plans, reader, standard)) if plans else model.proto
    return Fusion(proto, len(plans), unproven, left)
