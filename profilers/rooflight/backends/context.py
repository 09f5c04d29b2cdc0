"""A request made ready to run."""

from dataclasses import asdict, dataclass, field
from pathlib import Path

from rooflight.backends.provider import Provider
from rooflight.execution.executor import Runner
from rooflight.execution.worker.job import Json
from rooflight.execution.worker.target import Target
from rooflight.execution.worker.values import Value, load_values
from rooflight.models.file import ModelFile
from rooflight.models.inputs.plan import InputPlan
from rooflight.records.run import Conversion
from rooflight.records.spec import RunSpec


@dataclass(frozen=True)
class Workload:
    """Its files last as long as the runner's scratch folder."""

    spec: RunSpec
    runner: Runner
    provider: Provider
    target: Target
    model: ModelFile  # as given
    plan: InputPlan
    path: Path  # the file that the runtime loads: the user's own, unless it was renamed inside or converted
    feeds: Path  # from worker.values.save_values
    conversion: Conversion = field(default_factory=Conversion)
    checked: bool = False  # its outputs are to be compared with those of the model as given

    def as_json(self) -> Json:
        """The `work` of a worker's request."""
        shared = self.plan.cache_pairs if self.spec.share_kv else {}
        return {"target": asdict(self.target), "model": str(self.path), "feeds": str(self.feeds), "shared": shared}

    def outputs(self, runs: int = 1) -> list[dict[str, Value]]:
        """Runs it in a worker, and gives each run's outputs. With no runs asked for, it only proves that it runs."""
        folder = self.runner.folder()
        paths = [folder / f"outputs{index}.npz" for index in range(runs)]
        request = {"work": self.as_json(), "save_to": list(map(str, paths))}
        self.runner.run("rooflight.execution.worker.tasks:outputs", request, self.target)
        return [load_values(path) for path in paths]
