"""Replaces each decomposed rotary embedding with the fused op."""

from functools import partial

from rooflight.experiments.fix.fix import Candidate, NotApplicable, Subject, Variants, on_proto
from rooflight.experiments.fix.rotary.fuse import STANDARD_OPSET, Fusion, fuse

ID = "fuse-rotary"


def variants(subject: Subject) -> Variants:
    prepared, provider = subject.prepared, subject.context.provider
    standard = min(prepared.model.graph.opsets.get("", 0), provider.max_opset or STANDARD_OPSET) >= STANDARD_OPSET
    may_pass_rest = standard or provider.partial_contrib_rotary
    exact = fuse(prepared.model, standard, may_pass_rest)
    if not exact.fused:
        raise NotApplicable(" ".join(_left(exact)) or "The model has no decomposed rotary embedding.")
    found: Variants = {}
    if exact.unproven and prepared.plan.has_given_values:  # guessed values would say nothing of the real tables
        hopeful = fuse(prepared.model, standard, may_pass_rest, assume_equal_halves=True)
        found["fused, assuming equal halves"] = partial(_candidate, subject, hopeful, standard, assumed=True)
    return found | {"fused": partial(_candidate, subject, exact, standard, assumed=False)}


def _candidate(subject: Subject, fusion: Fusion, standard: bool, assumed: bool) -> Candidate:
    op = "RotaryEmbedding" if standard else "com.microsoft.RotaryEmbedding"
    change, notes = f"{fusion.fused} fused into {op}", _left(fusion)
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
            "pair, so the op runs once for each. With real --inputs, a single pass is tried too."
        )
    return Candidate(on_proto(subject, fusion.model), change, tuple(notes))


def _left(fusion: Fusion) -> list[str]:
    return [f"{count} left decomposed: {reason}." for reason, count in fusion.left.items()]
