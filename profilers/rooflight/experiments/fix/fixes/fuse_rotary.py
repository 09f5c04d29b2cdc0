"""Replaces each unfused rotary embedding with the fused op."""

from functools import partial

from rooflight.experiments.fix.fix import Candidate, NotApplicable, Subject, Variants, on_proto
from rooflight.experiments.fix.rotary.fuse import STANDARD_OPSET, Fusion, fuse

ID = "fuse-rotary"


def variants(subject: Subject) -> Variants:
    exact = fuse_for_provider(subject)
    if exact.left and not exact.fused:
        raise NotApplicable("rotary-not-fusable", "{reasons}", reasons=" ".join(_left_unfused(exact)))
    if not exact.fused:
        raise NotApplicable("no-unfused-rotary", "The model has no unfused rotary embedding.")
    found: Variants = {}
    if exact.unproven and subject.prepared.plan.has_given_values:  # Guessed values say nothing of the real tables.
        single_pass = fuse_for_provider(subject, assume_equal_halves=True)
        found["fused, assuming equal halves"] = partial(_candidate, subject, single_pass, assumed=True)
    return found | {"fused": partial(_candidate, subject, exact, assumed=False)}


def fuse_for_provider(subject: Subject, assume_equal_halves: bool = False) -> Fusion:
    """Fuses the rotary embeddings into the form of the op that the subject's provider can run."""
    standard = _uses_standard_op(subject)
    may_pass_rest = standard or subject.context.provider.partial_contrib_rotary
    return fuse(subject.prepared.model, standard, may_pass_rest, assume_equal_halves)


def _uses_standard_op(subject: Subject) -> bool:
    opset = subject.prepared.model.graph.opsets.get("", 0)
    return min(opset, subject.context.provider.max_opset or STANDARD_OPSET) >= STANDARD_OPSET


def _candidate(subject: Subject, fusion: Fusion, assumed: bool) -> Candidate:
    op = "RotaryEmbedding" if _uses_standard_op(subject) else "com.microsoft.RotaryEmbedding"
    change, notes = f"{fusion.fused} fused into {op}", _left_unfused(fusion)
    if assumed:
        change += ", assuming equal halves"
        notes.append(
            f"In {fusion.unproven} of them, the fused op reads only one entry of cos and sin for each pair. "
            "The model is right only for inputs whose two entries are equal."
        )
    elif fusion.unproven:
        change += f", {fusion.unproven} in two passes"
        notes.append(
            f"In {fusion.unproven} of them, nothing shows that cos and sin hold the same value for both elements of a "
            "pair, so the op runs once for each. With real inputs, a single pass is tried too."
        )
    return Candidate(on_proto(subject, fusion.model), change, tuple(notes))


def _left_unfused(fusion: Fusion) -> list[str]:
    return [f"{count} left unfused: {reason}." for reason, count in fusion.left.items()]
