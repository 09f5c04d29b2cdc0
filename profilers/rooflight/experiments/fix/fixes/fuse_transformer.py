"""ONNX Runtime's transformer fusions: attention, norms with their residual, GELU and embeddings."""

from rooflight.analysis.patterns.find import find_patterns
from rooflight.backends.context import Workload
from rooflight.experiments.fix.fix import Candidate, NotApplicable, Subject, Variants, on_file

ID = "fuse-transformer"


def variants(subject: Subject) -> Variants:
    matches = find_patterns(subject.work.model.graph)
    if not any(match.kind in ("attention", "layer_norm", "rms_norm") for match in matches):
        raise NotApplicable("The model has no attention, layer norm or RMS norm.")
    return {"transformer fusions": lambda: _candidate(subject.work)}


def _candidate(work: Workload) -> Candidate:
    folder = work.runner.folder()
    skeleton, path = folder / "skeleton.onnx", folder / "model.onnx"
    skeleton.write_bytes(work.model.proto.SerializeToString())
    request = {"skeleton": str(skeleton), "folder": str(work.model.folder), "save_to": str(path)}
    added = work.runner.run("rooflight.models.passes.transformer_fusion:fuse", request).result["added"]
    if not added:
        raise NotApplicable("ONNX Runtime's optimiser found nothing to fuse.")
    change = "fused into " + ", ".join(f"{count} {op}" for op, count in added.items())
    return Candidate(
        on_file(work, path), change, ("The fused ops are ONNX Runtime's own; other runtimes may lack them.",)
    )
