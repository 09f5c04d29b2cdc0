"""Generates in the test's own process, as a worker takes longer to start than a tiny model to run."""

import pytest

from rooflight.execution.executor import Reply
from rooflight.execution.local import LocalExecutor
from rooflight.execution.worker.generation import Generate
from rooflight.execution.worker.task import Job


@pytest.fixture
def generating_here(in_process, monkeypatch):
    in_worker = LocalExecutor.run

    def run(executor, task, target=None):
        if isinstance(task, Generate) and target.runtime == "onnxruntime":
            return Reply(task.run(Job(executor.new_folder())), 1, 0)
        return in_worker(executor, task, target)

    monkeypatch.setattr(LocalExecutor, "run", run)
