"""Drops the NaN guard after each softmax whose rows cannot be wholly masked."""

from rooflight import units
from rooflight.experiments.fix.fix import Candidate, NotApplicable, Subject, Variants, on_proto
from rooflight.models.ir import apply_passes
from rooflight.models.passes.drop_nan_guards import DropNanGuardsPass
from rooflight.models.passes.with_inferred_shapes import WithInferredShapesPass

ID = "drop-nan-guards"
ASSUMPTION = "Without its NaN guard, a softmax passes on any NaN or overflow in its scores, where it gave zeros."


def variants(subject: Subject) -> Variants:
    model, dropping = subject.prepared.model, DropNanGuardsPass()
    changed = model.proto
    if any(node.op == "IsNaN" for node in model.graph.nodes):
        changed = apply_passes(model.proto, model.folder, WithInferredShapesPass(dropping))
    if not dropping.dropped and not dropping.kept:
        raise NotApplicable("no-nan-guards", "No softmax has a NaN guard.")
    if not dropping.dropped:
        raise NotApplicable(
            "nan-guards-needed",
            "The NaN guards may be needed: nothing in the graph shows that a row cannot be wholly masked with -inf. "
            "Export the model with a finite mask value.",
        )
    change = f"{units.count(dropping.dropped, 'NaN guard')} dropped"
    if dropping.kept:
        change += f", and {dropping.kept} kept where a row could be wholly masked"
    return {"NaN guards dropped": lambda: Candidate(on_proto(subject, changed), change, (ASSUMPTION,))}
