"""Takes weights off the list of inputs, so that the runtime can fold, fuse and prepack them."""

from rooflight import units
from rooflight.experiments.fix.fix import Candidate, NotApplicable, Subject, Variants, on_proto
from rooflight.models.ir import apply_passes
from rooflight.models.passes.unlist_weights import MIN_IR_VERSION, UnlistWeightsPass

ID = "unlist-weights"


def variants(subject: Subject) -> Variants:
    proto = subject.prepared.model.proto
    listed = {tensor.name for tensor in proto.graph.initializer} & {info.name for info in proto.graph.input}
    if not listed:
        raise NotApplicable("no-listed-weights", "No weight is listed as an input.")
    if proto.ir_version < MIN_IR_VERSION and not subject.asked_for:
        raise NotApplicable(
            "weights-are-constants", "In a model of this IR version, weights are constants although they are listed."
        )
    return {"weights unlisted": lambda: _candidate(subject, len(listed))}


def _candidate(subject: Subject, count: int) -> Candidate:
    model = subject.prepared.model
    changed = apply_passes(model.proto, model.folder, UnlistWeightsPass())
    return Candidate(
        on_proto(subject, changed),
        f"{units.count(count, 'weight')} no longer listed among the inputs",
        ("A caller can no longer feed other values for those weights.",),
    )
