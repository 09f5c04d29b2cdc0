"""Runs the tasks that compare outputs in the test's own process, as a worker takes longer to start than they to run."""

from contextlib import nullcontext

import pytest

from rooflight.execution.executor import Executor, Reply
from rooflight.execution.local import LocalExecutor
from rooflight.execution.spare import SPARE
from rooflight.execution.worker.outputs import ComputeOutputs
from rooflight.execution.worker.target import Target
from rooflight.execution.worker.task import Job
from rooflight.measure.accuracy.tasks import CompareOutputs, SaveOutputs


@pytest.fixture
def in_process(monkeypatch):
    """Other tasks, and all those on another provider than the CPU, still get a worker."""

    def run(executor, task, target=None):
        on_cpu = target is not None and (target.runtime, target.name) == (Target().runtime, Target().name)
        if not on_cpu or not isinstance(task, SaveOutputs | CompareOutputs | ComputeOutputs):
            return Executor.run(executor, task, target)
        executor.control.check()
        return Reply(task.run(Job(executor.new_folder())), 0, 0)

    monkeypatch.setattr(LocalExecutor, "run", run)
    monkeypatch.setattr(SPARE, "during_request", lambda target: nullcontext())
