"""The worker task that converts a model."""

from dataclasses import dataclass

from rooflight.execution.worker.task import Job, Task
from rooflight.models.dtypes.messages import ConversionRequest, ConversionResult


@dataclass(frozen=True)
class Convert(Task[ConversionResult]):
    request: ConversionRequest

    def run(self, job: Job) -> ConversionResult:
        # It is imported here because it loads ONNX Runtime, which the caller's process must not do.
        from rooflight.models.dtypes.conversion import convert_model

        return convert_model(self.request, job.folder, job.report)
