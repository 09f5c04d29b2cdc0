"""Where and how models run for one request."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from rooflight.backends.provider import Provider
from rooflight.execution.control import Control
from rooflight.execution.executor import Executor, Reply
from rooflight.execution.worker.outputs import ComputeOutputs
from rooflight.execution.worker.session import SessionSpec
from rooflight.execution.worker.target import Target
from rooflight.execution.worker.task import Result, Task
from rooflight.execution.worker.values import Value, load_values, save_values
from rooflight.models.prepared import PreparedModel
from rooflight.records.spec import RunSpec


@dataclass(frozen=True)
class ExecutionContext:
    spec: RunSpec
    provider: Provider
    target: Target
    executor: Executor

    @property
    def control(self) -> Control:
        return self.executor.control

    def new_folder(self) -> Path:
        return self.executor.new_folder()

    def save_feeds(self, values: Mapping[str, Value]) -> Path:
        """Writes a model's inputs to a new file, for a worker to read."""
        path = self.new_folder() / "feeds.npz"
        save_values(path, values)
        return path

    def run(self, task: Task[Result]) -> Reply[Result]:
        """Runs the task under the provider's interpreter."""
        return self.executor.run(task, self.target)

    def session_for(self, prepared: PreparedModel) -> SessionSpec:
        return SessionSpec(
            self.target, prepared.path, prepared.feeds, prepared.shared_buffers, prepared.states, self.spec.interval_ms
        )

    def outputs(self, prepared: PreparedModel, runs: int = 1) -> list[dict[str, Value]]:
        """Returns each run's outputs. With `runs=0`, it only checks that the model runs."""
        return [load_values(path) for path in self.run(ComputeOutputs(self.session_for(prepared), runs)).result]

    def within(self, step: str) -> "ExecutionContext":
        """Returns the context for one step of a longer job. The step's name is put before each stage's."""
        return replace(self, executor=self.executor.within(step))

    def on(self, target: Target) -> "ExecutionContext":
        return replace(self, target=target)

    def unfused_target(self) -> Target:
        """Returns the target with whole-graph fusion turned off."""
        return self.target.with_entries(self.provider.no_fusion_entries)

    def unoptimized_target(self) -> Target:
        """Returns the target with graph optimisation off, so that a subgraph runs as it is written."""
        return replace(self.unfused_target(), optimization="none", resident=False)

    def cpu_target(self, optimization: str) -> Target:
        """Returns ONNX Runtime's CPU provider, under the target's interpreter if that has ONNX Runtime."""
        python = self.target.python if self.target.runtime == Target.runtime else None
        return Target(
            threads=self.target.threads, optimization=optimization, custom_ops=self.target.custom_ops, python=python
        )
