"""The worker tasks of mixed precision. Each imports its work as it runs, because that loads ONNX Runtime."""

from dataclasses import dataclass
from pathlib import Path

from rooflight.execution.worker.target import Target
from rooflight.execution.worker.task import Job, Task
from rooflight.models.dtypes.int8 import SCHEMES
from rooflight.models.dtypes.mixed.quantizer import Quantizer
from rooflight.models.dtypes.mixed.statistics import Calibration


@dataclass(frozen=True)
class Calibrate(Task[Calibration]):
    model: Path
    keep: list[str]
    samples: list[Path]
    timing_feeds: Path
    target: Target

    def run(self, job: Job) -> Calibration:
        from rooflight.models.dtypes.mixed.calibrate import calibrate

        return calibrate(job, self.model, set(self.keep), self.samples, self.timing_feeds, self.target)


@dataclass(frozen=True)
class EstimateErrors(Task[dict[str, dict[str, float]]]):
    """See `sensitivity.estimate_errors`."""

    calibration: Calibration
    scheme: str  # It is the description of an `Int8Scheme`.
    recipes: dict[str, list[str]]
    samples: list[Path]
    cache_names: list[str]
    seconds: float
    target: Target

    def run(self, job: Job) -> dict[str, dict[str, float]]:
        from rooflight.models.dtypes.mixed.sensitivity import estimate_errors

        quantizer, nearest = (
            Quantizer(self.calibration, SCHEMES[self.scheme], job.folder, use_gptq) for use_gptq in (True, False)
        )
        return estimate_errors(
            job, quantizer, nearest, self.recipes, self.samples, self.cache_names, self.seconds, self.target
        )
