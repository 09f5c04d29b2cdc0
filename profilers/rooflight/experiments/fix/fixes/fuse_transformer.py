"""Fuses a transformer's attention, norms and rotary embeddings, and drops work on tokens that nothing reads."""

from dataclasses import dataclass
from functools import partial

import onnx

from rooflight import units
from rooflight.analysis.patterns.find import find_patterns
from rooflight.experiments.fix.fix import Candidate, NotApplicable, Subject, Variants, on_proto
from rooflight.experiments.fix.fixes import drop_nan_guards, fuse_rotary
from rooflight.models.ir import apply_passes
from rooflight.models.passes.drop_nan_guards import DropNanGuardsPass
from rooflight.models.passes.fuse_attention import FuseAttentionPass
from rooflight.models.passes.fuse_norms import LAYER_NORM, RMS_NORM, FuseNormsPass
from rooflight.models.passes.fuse_skip_norms import FuseSkipNormsPass
from rooflight.models.passes.keep_residuals_apart import KeepResidualsApartPass
from rooflight.models.passes.read_sizes_before_transposes import ReadSizesBeforeTransposesPass
from rooflight.models.passes.remove_idle_casts import RemoveIdleCastsPass
from rooflight.models.passes.select_token_early import SelectTokenEarlyPass
from rooflight.models.passes.with_inferred_shapes import WithInferredShapesPass

ID = "fuse-transformer"
ONLY_ONNX_RUNTIME = "The fused ops are ONNX Runtime's own; other runtimes may lack them."


@dataclass(frozen=True)
class _Start:
    """What every variant starts from."""

    model: onnx.ModelProto
    fused_rotaries: int
    unfused_attentions: int


def variants(subject: Subject) -> Variants:
    model, provider = subject.prepared.model, subject.context.provider
    unfused = [match.kind for match in find_patterns(model.graph) if match.form == "decomposed"]
    if not {"attention", "layer_norm", "rms_norm"} & set(unfused):
        raise NotApplicable("nothing-to-fuse", "The model has no unfused attention, layer norm or RMS norm.")
    if not provider.runs_onnxruntime_fusions and not subject.asked_for:
        raise NotApplicable(
            "provider-lacks-fused-ops",
            "{provider} is not known to run ONNX Runtime's fused ops.",
            provider=provider.title,
        )
    start = _Start(model.proto, 0, unfused.count("attention"))
    # Alone, a fused rotary embedding may gain too little to be measured, and then it was not kept.
    if "rotary_embedding" in unfused and not (rotary := fuse_rotary.fuse_for_provider(subject)).unproven:
        start = _Start(rotary.model, rotary.fused, start.unfused_attentions)
    found: Variants = {"fused": partial(_candidate, subject, start, with_residuals=False)}
    if not subject.context.target.on_cpu:  # On a CPU, SkipLayerNormalization is slower than an Add and a norm.
        found["fused, with residuals"] = partial(_candidate, subject, start, with_residuals=True)
    return found


def _candidate(subject: Subject, start: _Start, with_residuals: bool) -> Candidate:
    guards, norms, attention = DropNanGuardsPass(), FuseNormsPass(), FuseAttentionPass()
    token, residuals = SelectTokenEarlyPass(), FuseSkipNormsPass()
    passes = [
        RemoveIdleCastsPass(),
        guards,
        norms,
        attention,
        ReadSizesBeforeTransposesPass(),
        token,
    ]
    if with_residuals:
        passes.append(residuals)
    elif subject.context.target.on_cpu:
        passes.append(KeepResidualsApartPass())
    changed = apply_passes(start.model, subject.prepared.model.folder, WithInferredShapesPass(*passes))
    if with_residuals and not residuals.fused:
        raise NotApplicable("no-residual-norm", "No norm follows a residual Add.")
    if not (attention.fused or norms.fused or token.shortened_products):
        raise NotApplicable("unknown-form", "The model's attention and norms have forms that no fused op computes.")
    done = [
        (attention.fused, "attention block", "fused into MultiHeadAttention"),
        (norms.fused[RMS_NORM], "RMS norm", "fused"),
        (norms.fused[LAYER_NORM], "layer norm", "fused"),
        (start.fused_rotaries, "rotary embedding", "fused"),
        (residuals.fused, "residual Add", "fused into the next norm"),
        (guards.dropped, "NaN guard", "dropped"),
        (token.shortened_products, "MatMul", "computed only for the token that is read"),
    ]
    notes = [ONLY_ONNX_RUNTIME]
    if guards.dropped:
        notes.append(drop_nan_guards.ASSUMPTION)
    if (left := start.unfused_attentions - attention.fused) > 0:
        notes.append(f"{units.count(left, 'attention block')} left unfused, in a form that the fused op does not take.")
    change = ", ".join(f"{units.count(count, noun)} {verb}" for count, noun, verb in done if count)
    return Candidate(on_proto(subject, changed), change, tuple(notes))
