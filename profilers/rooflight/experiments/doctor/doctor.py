"""Examines one device: runs each step, tries again where noise could be the cause, and stores what it found."""

import logging
import time
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from msgspec.structs import replace

from rooflight.backends.context import ExecutionContext
from rooflight.backends.observation import provider_info
from rooflight.backends.options import option_warnings
from rooflight.errors import RooflightError
from rooflight.execution import machine
from rooflight.execution.control import Control
from rooflight.execution.failures import LimitReached, shorten_message
from rooflight.execution.lock import exclusive
from rooflight.execution.worker.survey import ProviderTrial, TryProviders
from rooflight.experiments.doctor import checkups
from rooflight.experiments.doctor.bench import Bench
from rooflight.experiments.doctor.checks import Outcome
from rooflight.experiments.doctor.redact import redact
from rooflight.experiments.doctor.steps import STEPS, Step
from rooflight.measure.prepare import open_context
from rooflight.records.checkup import Check, Checkup
from rooflight.records.spec import RunSpec

logger = logging.getLogger(__name__)

_START = "start"
_MAX_TRIES = 3
_FAILURES_TO_COUNT = 2  # on an idle machine; one alone may be a slow moment that no other program explains
_WORKER_S = 180.0


class Try(NamedTuple):
    outcome: Outcome
    was_disturbed: bool


def examine(spec: RunSpec, control: Control) -> Checkup:
    """Checks Rooflight's method on the request's provider and device, and stores the result for later profiles.

    Only the request's provider, device, options, interpreter and threads count. A provider that does not start fails
    the first check; it has no device to remember that for, so nothing is stored.

    Raises:
        RooflightError: The request is not valid, or the disk or the memory is full.
    """
    spec = RunSpec(
        "",
        spec.provider,
        device=spec.device,
        options=spec.options,
        python=spec.python,
        threads=spec.threads,
        timeout_s=_WORKER_S,
    )
    with open_context(spec, control) as context, exclusive(control):
        began = time.monotonic()
        checkup = _redacted(_examine(context), context)
    checkup = replace(checkup, duration_s=round(time.monotonic() - began, 1))
    return checkups.store(checkup) if checkup.device else checkup


def run_step(step: Step, bench: Bench) -> list[Check]:
    """Runs the step until each of its checks is decided, or it has had all its tries."""
    tries: dict[str, list[Try]] = {name: [] for name in step.distrust}
    for number in range(_MAX_TRIES):
        bench.begin(f"{step.title}, again" if number else step.title)
        for name, outcome in zip(tries, _outcomes(step, bench), strict=True):
            logger.debug("%s%s: %s", name, " (on a busy machine)" if bench.was_disturbed else "", outcome)
            tries[name].append(Try(outcome, bench.was_disturbed))
        if all(map(_deciding_try, tries.values())):
            break
    return [_as_check(bench.provider.used, name, tries[name], step.distrust[name]) for name in tries]


def _examine(context: ExecutionContext) -> Checkup:
    name, created = context.provider.name, datetime.now(UTC).isoformat(timespec="seconds")
    checkup = Checkup(
        name,
        None,
        None,
        created,
        (),
        settings=tuple(_settings(context.spec)),
        notes=tuple(map(str, option_warnings(context.provider, context.spec.options))),
        environment=machine.environment(),
    )
    trial = _start(context)
    if not trial.info:
        why = context.provider.explain_unusable(shorten_message(trial.error), trial.absent)
        return replace(checkup, checks=(Check(name, _START, False, str(why), "anything: no model can run on it"),))
    provider = provider_info(context, trial.info)
    device = provider.device or machine.cpu_name()  # as in a run, which is how a profile finds this checkup
    bench = Bench(context, replace(provider, device=device))
    checks = [Check(name, _START, True, "A trivial model loads and runs.")]
    for step in STEPS:
        checks += run_step(step, bench)
    ids = _device_ids(context.spec, device, trial.devices)
    return replace(
        checkup,
        device=device,
        runtime=provider.runtime,
        checks=tuple(checks),
        device_ids=ids,
        other_devices=tuple(each for each, _ in trial.devices if each not in ids),
        caveats=provider.caveats,
    )


def _start(context: ExecutionContext) -> ProviderTrial:
    context.control.report("Starting the provider")
    try:
        return context.run(TryProviders({_START: context.target})).result[_START]
    except RooflightError as error:
        return ProviderTrial(error=_explain(error))


def _outcomes(step: Step, bench: Bench) -> list[Outcome]:
    try:
        return step.run(bench)
    except RooflightError as error:
        logger.debug("The step failed", exc_info=True)
        return [Outcome(False, f"It could not be measured. {_explain(error)}", is_certain=True)] * len(step.distrust)


def _explain(error: RooflightError) -> str:
    """A device that hangs has failed. A full disk or memory says nothing of the device, so it ends the checkup."""
    if error.code == "time-limit":
        return f"A worker was stopped after {_WORKER_S:g} s ({error.diagnostic.parameters['stage']})."
    if isinstance(error, LimitReached) or error.code in ("cannot-write", "python-did-not-start"):
        raise error
    return str(error)


def _deciding_try(tries: Sequence[Try]) -> Try | None:
    """Returns the try that settles a check, if one does. Tries on an idle machine overrule those on a busy one."""
    undisturbed = [each for each in tries if not each.was_disturbed]
    passes = [each for each in undisturbed or tries if each.outcome.ok]
    certain_failures = [each for each in tries if each.outcome.is_certain and not each.outcome.ok]
    if certain_failures or passes:
        return (certain_failures or passes)[-1]
    return undisturbed[-1] if len(undisturbed) >= _FAILURES_TO_COUNT else None


def _as_check(provider: str, name: str, tries: Sequence[Try], distrust: str) -> Check:
    deciding = _deciding_try(tries)
    if deciding is None:
        last_failure = [each.outcome for each in tries if not each.outcome.ok][-1]
        return Check(provider, name, None, f"The machine was busy, so this does not count. {last_failure.detail}")
    if not deciding.outcome.ok:
        return Check(provider, name, False, deciding.outcome.detail, distrust)
    missed = sum(not each.outcome.ok for each in tries)
    remark = f" It missed in {missed} of {len(tries)} tries." if missed else ""
    return Check(provider, name, True, deciding.outcome.detail + remark)


def _device_ids(spec: RunSpec, name: str, devices: Sequence[tuple[str, str]]) -> tuple[str, ...]:
    if len(devices) <= 1:
        return tuple(dict.fromkeys([spec.device or "", "", *(each for each, _ in devices)]))
    return tuple(dict.fromkeys([spec.device or "", *(each for each, its_name in devices if its_name == name)]))


def _settings(spec: RunSpec) -> Iterator[str]:
    yield from (f"{key}={value}" for key, value in spec.options.items())
    if spec.threads:
        yield f"threads={spec.threads}"
    if spec.python:
        yield "the user's own interpreter"


def _redacted(checkup: Checkup, context: ExecutionContext) -> Checkup:
    given = [*filter(None, [context.target.python]), *context.spec.options.values()]
    return replace(
        checkup,
        checks=tuple(replace(check, detail=redact(check.detail, given)) for check in checkup.checks),
        settings=tuple(redact(each, given) for each in checkup.settings),
        notes=tuple(redact(each, given) for each in checkup.notes),
    )
