"""Writes the measured sizes into the model's inputs, so that a runtime can fold the arithmetic on shapes."""

import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass

from rooflight import units
from rooflight.experiments.fix.fix import Candidate, NotApplicable, Subject, Variants, on_proto
from rooflight.models.ir import apply_passes
from rooflight.models.passes.drop_impossible_branches import DropImpossibleBranchesPass
from rooflight.models.passes.fix_dimensions import FixDimensionsPass
from rooflight.models.passes.with_inferred_shapes import WithInferredShapesPass

ID = "fix-dims"
MAX_ROUNDS = 32  # Each If that goes may reveal the shapes that decide the next.


def variants(subject: Subject) -> Variants:
    if not subject.asked_for:  # The result takes no other sizes, which nobody should find out by surprise.
        raise NotApplicable(
            "dimensions-stay-dynamic",
            "Dynamic dimensions stay dynamic, unless {id} is named in {--only}.",
            id=ID,
        )
    prepared = subject.prepared
    declared = {info.name: prepared.model.graph.value(info.name) for info in prepared.plan.infos}
    shapes = {
        info.name: info.shape
        for info in prepared.plan.infos
        if declared[info.name].kind == "tensor" and declared[info.name].shape != info.shape
    }
    if not shapes:
        raise NotApplicable("no-dynamic-dimensions", "The model has no dynamic dimensions.")
    return {"fixed dimensions": lambda: _candidate(subject, shapes)}


def _candidate(subject: Subject, shapes: dict[str, tuple[int, ...]]) -> Candidate:
    original, branches = subject.prepared.model, DropImpossibleBranchesPass()
    passes: list[ir.passes.PassBase] = [FixDimensionsPass(shapes)]
    if any(node.op == "If" for node in original.graph.nodes):
        passes += [ir.passes.PassManager([WithInferredShapesPass(branches)], steps=MAX_ROUNDS), RemoveUnusedNodesPass()]
    model = apply_passes(original.proto, original.folder, *passes)
    listed = [f"'{name}' {'x'.join(map(str, shape)) or 'scalar'}" for name, shape in shapes.items()]
    note = f"The model now takes only these shapes: {', '.join(listed[:4])}{', ...' if len(listed) > 4 else ''}."
    change = f"the shape of {units.count(len(shapes), 'input')} fixed"
    if branches.dropped:
        change += f", and {units.count(branches.dropped, 'If')} replaced by the only branch that can run at those sizes"
    return Candidate(on_proto(subject, model), change, (note,))
