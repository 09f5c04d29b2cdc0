"""Replaces each decomposed rotary embedding in a model with the fused op."""

from collections import Counter
from dataclasses import dataclass

import onnx

from rooflight.analysis.patterns.reader import Reader
from rooflight.analysis.patterns.rotary import rotations
from rooflight.experiments.fix.editor import Editor
from rooflight.experiments.fix.rotary.emit import Emitter
from rooflight.experiments.fix.rotary.plan import plan_for
from rooflight.experiments.fix.rotary.tables import Tables
from rooflight.models.file import ModelFile
from rooflight.models.shapes import with_shapes

STANDARD_OPSET = 23
_OLDEST_OPSET = 11  # the first with Range


@dataclass(frozen=True)
class Fusion:
    model: onnx.ModelProto  # its weights are references, as in ModelFile.proto
    fused: int
    unproven: int  # how many of those have a cos or sin whose halves could differ
    left: Counter[str]  # how many were left as they are, by the reason


def fuse(
    model: ModelFile, standard: bool = False, may_pass_rest: bool = True, assume_equal_halves: bool = False
) -> Fusion:
    """Unless told to assume equal halves, the result is right for any inputs.

    With `standard`, it uses opset 23's op. `may_pass_rest` says that the runtime's op can do a partial rotation.
    """
    reader, editor = Reader(with_shapes(model, {})), Editor(model.copy(), "/rotary_tables")
    tables, emitter = Tables(reader, model), Emitter(editor, reader, standard)
    plans, unproven, left = [], 0, Counter[str]()
    for rotation in rotations(reader):
        proven = not rotation.full_tables or all(
            tables.repeats(table, rotation.interleaved) for table in (rotation.cos, rotation.sin)
        )
        plan = plan_for(reader, rotation, 1 if proven or assume_equal_halves else 2, may_pass_rest)
        if editor.opset < _OLDEST_OPSET:
            left[f"the model's opset is older than {_OLDEST_OPSET}"] += 1
        elif isinstance(plan, str):
            left[plan] += 1
        else:
            plans.append(plan)
            unproven += not proven
    for plan in sorted(plans, key=lambda plan: reader.place[reader.graph.producers[plan.output].name]):
        emitter.emit(plan)
    editor.apply()
    return Fusion(editor.model, len(plans), unproven, left)
