"""Tries providers on a trivial model."""

from dataclasses import dataclass, field

from rooflight.execution.worker.session import SessionInfo, trivial_session
from rooflight.execution.worker.target import Target
from rooflight.execution.worker.task import Job, ProviderAbsent, Task, message_of


@dataclass(frozen=True)
class ProviderTrial:
    info: SessionInfo | None = None  # None if the model did not run
    devices: list[tuple[str, str]] = field(default_factory=list)
    providers: list[str] = field(default_factory=list)  # all those in the same build of the runtime
    error: str = ""
    absent: bool = False  # it is not installed, as opposed to unable to start


@dataclass(frozen=True)
class TryProviders(Task[dict[str, ProviderTrial]]):
    targets: dict[str, Target]

    def run(self, job: Job) -> dict[str, ProviderTrial]:
        return {name: _try(target) for name, target in self.targets.items()}


def _try(target: Target) -> ProviderTrial:
    try:
        session = trivial_session(target)
        session.run()
    except Exception as error:
        return ProviderTrial(error=message_of(error), absent=isinstance(error, ProviderAbsent | ModuleNotFoundError))
    return ProviderTrial(session.describe(), session.devices(), session.providers())
