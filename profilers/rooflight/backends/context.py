"""Where and how models run for one request."""

from dataclasses import dataclass, replace
from pathlib import Path

from rooflight.backends.provider import Provider
from rooflight.execution.control import Control
from rooflight.execution.executor import Executor, Reply
from rooflight.execution.worker.outputs import ComputeOutputs
from rooflight.execution.worker.session import SessionSpec
from rooflight.execution.worker.target import Target
from rooflight.execution.worker.task import Result, Task
from rooflight.execution.worker.values import Value, load_values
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

    def run(self, task: Task[Result]) -> Reply[Result]:
        """Runs the task under the provider's interpreter."""
        return self.executor.run(task, self.target)

    def session_for(self, prepared: PreparedModel) -> SessionSpec:
        return SessionSpec(self.target, prepared.path, prepared.feeds, prepared.shared_buffers)

    def outputs(self, prepared: PreparedModel, runs: int = 1) -> list[dict[str, Value]]:
        """Gives each run's outputs. With no runs asked for, it only proves that the model runs."""
        return [load_values(path) for path in self.run(ComputeOutputs(self.session_for(prepared), runs)).result]

    def within(self, step: str) -> "ExecutionContext":
        """The same context for one step of a longer job, whose name then leads every stage of its progress."""
        return replace(self, executor=self.executor.within(step))

    def on(self, target: Target) -> "ExecutionContext":
        return replace(self, target=target)

    def unfused_target(self) -> Target:
        """The target, kept from fusing the whole graph into one kernel."""
        return self.target.with_entries(self.provider.no_fusion_entries)

    def verbatim_target(self) -> Target:
        """The target, set to run a subgraph just as it is written."""
        return replace(self.unfused_target(), optimization="none", resident=False)

    def cpu_target(self, optimization: str) -> Target:
        """ONNX Runtime's CPU provider, in the same build of it if the target has one."""
        python = self.target.python if self.target.runtime == Target.runtime else None
        return Target(
            threads=self.target.threads, optimization=optimization, custom_ops=self.target.custom_ops, python=python
        )
