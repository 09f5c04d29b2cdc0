"""Makes MatMulNBits multiply in int8. That rounds its input, so the outputs change a little."""

from rooflight.experiments.fix.fix import Candidate, NotApplicable, Subject, Variants, on_proto
from rooflight.models.ir import apply_passes
from rooflight.models.passes.set_accuracy_level import INT8_LEVEL, SetAccuracyLevelPass

ID = "set-accuracy-level"


def variants(subject: Subject) -> Variants:
    nodes = [node for node in subject.prepared.model.graph.nodes if node.op == "MatMulNBits"]
    if not nodes:
        raise NotApplicable("no-matmul-nbits", "The model has no MatMulNBits.")
    if all(node.attributes.get("accuracy_level") == INT8_LEVEL for node in nodes):
        raise NotApplicable("accuracy-level-set", "Every MatMulNBits already multiplies in int8.")
    if not subject.asked_for and not subject.context.provider.runs_onnxruntime_fusions:
        raise NotApplicable(
            "accuracy-level-ignored",
            "{provider} does not read accuracy_level.",
            provider=subject.context.provider.title,
        )
    return {"int8 compute": lambda: _candidate(subject)}


def _candidate(subject: Subject) -> Candidate:
    model, setting = subject.prepared.model, SetAccuracyLevelPass()
    changed = apply_passes(model.proto, model.folder, setting)
    return Candidate(
        on_proto(subject, changed),
        f"accuracy_level={INT8_LEVEL} set on {setting.changed} MatMulNBits",
        ("Those nodes now round their input to int8, block by block.",),
    )
