"""Writes the measured sizes into the model's inputs, so that a runtime can fold the arithmetic on shapes."""

from rooflight import units
from rooflight.experiments.fix.fix import Candidate, NotApplicable, Subject, Variants, on_proto
from rooflight.models.ir import apply_passes
from rooflight.models.passes.fix_dimensions import FixDimensionsPass

ID = "fix-dims"


def variants(subject: Subject) -> Variants:
    prepared, spec = subject.prepared, subject.context.spec
    declared = {info.name: prepared.model.graph.value(info.name) for info in prepared.plan.infos}
    shapes = {
        info.name: info.shape
        for info in prepared.plan.infos
        if declared[info.name].kind == "tensor" and declared[info.name].shape != info.shape
    }
    if not shapes:
        raise NotApplicable("The model has no open dimensions.")
    # The result takes no other sizes, which nobody should find out by surprise.
    if not subject.asked_for and prepared.plan.cache_pairs:
        raise NotApplicable(f"A decoder's cache grows with each token. --only {ID} fixes its sizes all the same.")
    if not subject.asked_for and not (spec.dims or spec.shapes or spec.inputs or spec.tokens):
        raise NotApplicable(f"You gave no sizes. Set them with --dim or --shape; --only {ID} takes the guessed ones.")
    return {"fixed dimensions": lambda: _candidate(subject, shapes)}


def _candidate(subject: Subject, shapes: dict[str, tuple[int, ...]]) -> Candidate:
    original = subject.prepared.model
    model = apply_passes(original.proto, original.folder, FixDimensionsPass(shapes))
    listed = [f"'{name}' {'x'.join(map(str, shape)) or 'scalar'}" for name, shape in shapes.items()]
    note = f"The model now takes only these shapes: {', '.join(listed[:4])}{', ...' if len(listed) > 4 else ''}."
    return Candidate(on_proto(subject, model), f"the shape of {units.count(len(shapes), 'input')} fixed", (note,))
