"""Runs a model for its outputs."""

from dataclasses import dataclass
from pathlib import Path

from rooflight.execution.worker.session import Session, SessionSpec, load_and_run
from rooflight.execution.worker.task import Job, Task
from rooflight.execution.worker.values import save_values


@dataclass(frozen=True)
class ComputeOutputs(Task[list[Path]]):
    """Gives a file of outputs for each run. With no runs asked for, it only proves that the model runs."""

    session: SessionSpec
    runs: int

    def run(self, job: Job) -> list[Path]:
        return save_outputs(job, load_and_run(job, self.session), self.runs)


def save_outputs(job: Job, session: Session, runs: int) -> list[Path]:
    """Saves the outputs of the run that the session has just made, and of further runs up to `runs` in all."""
    paths = [job.folder / f"outputs{index}.npz" for index in range(runs)]
    for index, path in enumerate(paths):
        if index:
            session.run()
        save_values(path, session.outputs())
    return paths
