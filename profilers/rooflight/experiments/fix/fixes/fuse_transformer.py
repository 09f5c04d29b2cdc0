"""ONNX Runtime's transformer fusions: attention, norms with their residual, GELU and embeddings."""

from rooflight.analysis.patterns.find import find_patterns
from rooflight.experiments.fix.fix import Candidate, NotApplicable, Subject, Variants, on_file
from rooflight.experiments.fix.transformer_task import FuseTransformer

ID = "fuse-transformer"


def variants(subject: Subject) -> Variants:
    matches = find_patterns(subject.prepared.model.graph)
    if not any(match.kind in ("attention", "layer_norm", "rms_norm") for match in matches):
        raise NotApplicable("The model has no attention, layer norm or RMS norm.")
    return {"transformer fusions": lambda: _candidate(subject)}


def _candidate(subject: Subject) -> Candidate:
    folder = subject.context.new_folder()
    skeleton, path = folder / "skeleton.onnx", folder / "model.onnx"
    skeleton.write_bytes(subject.prepared.model.proto.SerializeToString())
    added = subject.context.executor.run(FuseTransformer(skeleton, subject.prepared.model.folder, path)).result
    if not added:
        raise NotApplicable("ONNX Runtime's optimiser found nothing to fuse.")
    change = "fused into " + ", ".join(f"{count} {op}" for op, count in added.items())
    return Candidate(
        on_file(subject.prepared, path),
        change,
        ("The fused ops are ONNX Runtime's own; other runtimes may lack them.",),
    )
