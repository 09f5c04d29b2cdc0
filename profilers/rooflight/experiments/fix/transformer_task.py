"""Runs ONNX Runtime's transformer optimiser in a worker."""

from dataclasses import dataclass
from pathlib import Path

from rooflight.execution.worker.task import Job, Task


@dataclass(frozen=True)
class FuseTransformer(Task[dict[str, int]]):
    """Gives the number of each fused op that it added. With none, nothing is saved."""

    skeleton: Path
    folder: Path
    save_to: Path

    def run(self, job: Job) -> dict[str, int]:
        from rooflight.models.passes.transformer_fusion import fuse_transformer

        job.report("Running ONNX Runtime's transformer optimiser")
        return fuse_transformer(self.skeleton, self.folder, self.save_to)
