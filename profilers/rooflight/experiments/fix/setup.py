"""A model together with the settings that it runs under, and races between such pairs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import psutil
from msgspec import structs

from rooflight.backends.context import ExecutionContext
from rooflight.backends.registry import find_provider
from rooflight.execution.executor import Executor, busy_threshold_cores
from rooflight.execution.worker.session import SessionSpec
from rooflight.experiments.compare.ab_benchmark import ab_benchmark, screen
from rooflight.experiments.compare.results import Change
from rooflight.experiments.fix.results import Gain
from rooflight.models.prepared import PreparedModel
from rooflight.models.weights import weight_bytes
from rooflight.records.diagnostics import Diagnostic, diagnostic

MAX_SIDES = 5  # Each waiting side wakes up now and then, and more of them would disturb the one that is timed.
_PROCESS_BYTES, _COPIES_OF_WEIGHTS = 300_000_000, 3  # a generous estimate of what a side needs while it loads

_BUSY_SAMPLE_S = 0.3


@dataclass(frozen=True)
class Setup:
    prepared: PreparedModel
    context: ExecutionContext

    @property
    def session(self) -> SessionSpec:
        return self.context.session_for(self.prepared)

    def with_settings(self, **changes: object) -> Self:
        """Returns the same model under a request in which these fields are changed."""
        return replace(self, context=reconfigure(self.context, **changes))


def reconfigure(context: ExecutionContext, **changes: object) -> ExecutionContext:
    """Returns the context of a request in which these fields are changed. It shares the scratch folder."""
    spec = structs.replace(context.spec, **changes)
    provider = find_provider(spec.provider)
    return replace(context, spec=spec, provider=provider, target=provider.configure(spec))


def quick_race(before: Setup, others: Sequence[Setup], executor: Executor, turns: int = 6) -> list[Gain]:
    """Races each of the others against `before` for one round, as many at a time as fit in memory."""
    side_bytes = _PROCESS_BYTES + _COPIES_OF_WEIGHTS * weight_bytes(before.prepared.model.proto)
    at_a_time = max(1, min(MAX_SIDES, psutil.virtual_memory().available // side_bytes) - 1)
    gains: list[Gain] = []
    for start in range(0, len(others), at_a_time):
        sessions = [each.session for each in (before, *others[start : start + at_a_time])]
        gains += map(_as_gain, screen(sessions, executor, turns))
    return gains


def full_race(before: Setup, after: Setup, executor: Executor, seconds: float) -> Gain:
    """Races over several rounds of fresh processes. No round starts after `seconds`."""
    return _as_gain(ab_benchmark([before.session, after.session], executor, seconds)[0])


def busy_warnings() -> list[Diagnostic]:
    """Warns if other programs are at work. Call it right after a race, as during one each side counts the others."""
    cores = psutil.cpu_percent(_BUSY_SAMPLE_S) / 100 * (psutil.cpu_count() or 1)
    template = (
        "The machine was busy: other programs used {cores} cores, so the speeds, and the choice of threads above all, "
        "may not hold. Close them and try again."
    )
    return [diagnostic("machine-busy", template, cores=round(cores, 1))] if cores >= busy_threshold_cores() else []


def _as_gain(change: Change) -> Gain:
    assert change.before_ms and change.after_ms
    return Gain(change.before_ms, change.after_ms, change.allowance, change.verdict)
