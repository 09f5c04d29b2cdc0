"""Finds out which providers run on this machine, and why the others do not."""

import sys
from dataclasses import dataclass

from rooflight.backends.provider import Provider
from rooflight.backends.registry import PROVIDERS, find_provider
from rooflight.errors import RooflightError
from rooflight.execution import machine
from rooflight.execution.control import Control
from rooflight.execution.executor import Executor
from rooflight.execution.failures import shorten_message
from rooflight.execution.local import LocalExecutor
from rooflight.execution.worker.survey import ProviderTrial, TryProviders
from rooflight.execution.worker.target import Target
from rooflight.records.spec import RunSpec
from rooflight.store.home import scratch

_TIME_S = 60.0
_TIMINGS = {
    "kernel": "each kernel, in place",
    "partition": "partitions, and their ops replayed alone",
    "host": "device timestamps, or else ops replayed alone",
}
_NO_KERNELS = ("AzureExecutionProvider",)  # in every wheel, but it only calls remote endpoints


@dataclass(frozen=True)
class Device:
    id: str  # as in --device
    name: str


@dataclass(frozen=True)
class ProviderStatus:
    name: str  # as in --provider
    title: str
    available: bool  # a small model really ran on it
    timing: str  # how its ops are timed, in words
    runtime: str | None = None  # with its version
    devices: tuple[Device, ...] = ()
    reason: str | None = None  # why it is not available, and how to get it
    installable: bool = False  # `install` has a wheel for it on this system
    installed: bool = False  # its wheel is here, whether or not it starts
    python: str | None = None  # its interpreter, if not ours
    caveats: tuple[str, ...] = ()


def survey(control: Control | None = None, python: str | None = None) -> list[ProviderStatus]:
    """Tries every known provider, then any other that the runtime has. It takes a second or two."""
    known, others = _try(list(PROVIDERS.values()), control or Control(), python)
    return known + _try([find_provider(name) for name in others], control or Control(), python)[0]


def status_of(provider: Provider, control: Control, python: str | None = None) -> ProviderStatus:
    return _try([provider], control, python)[0][0]


def _try(providers: list[Provider], control: Control, python: str | None) -> tuple[list[ProviderStatus], list[str]]:
    """Tries each provider under its interpreter. Also lists the runtime's providers that are not in the registry."""
    targets = {provider.name: provider.configure(RunSpec("", provider.name, python=python)) for provider in providers}
    trials: dict[str, ProviderTrial] = {}
    with scratch() as folder:
        executor = LocalExecutor(folder, control, _TIME_S)
        for interpreter in dict.fromkeys(target.python for target in targets.values()):
            trials |= _try_together(
                executor, {name: each for name, each in targets.items() if each.python == interpreter}
            )
    known = {*(provider.ort_name for provider in PROVIDERS.values()), *_NO_KERNELS}
    built_in = [name for provider in providers if provider.is_fallback for name in trials[provider.name].providers]
    statuses = [_status(provider, targets[provider.name], trials[provider.name]) for provider in providers]
    return statuses, [name for name in built_in if name not in known]


def _try_together(executor: Executor, targets: dict[str, Target]) -> dict[str, ProviderTrial]:
    """Tries them all in one worker. If it crashes, each gets its own worker, to find the one that crashed."""
    try:
        return executor.run(TryProviders(targets), next(iter(targets.values()))).result
    except RooflightError as error:
        if len(targets) == 1:
            return {name: ProviderTrial(error=str(error)) for name in targets}
        return {name: _try_together(executor, {name: target})[name] for name, target in targets.items()}


def _status(provider: Provider, target: Target, trial: ProviderTrial) -> ProviderStatus:
    devices = [("CPU", machine.cpu_name())] if provider.is_fallback else trial.devices
    if trial.info and provider.devices:
        devices = list(provider.devices.items())
    return ProviderStatus(
        name=provider.name,
        title=provider.title,
        available=trial.info is not None,
        timing=_TIMINGS[provider.timing],
        runtime=trial.info.runtime if trial.info else None,
        devices=tuple(Device(*device) for device in devices),
        reason=None if trial.info else str(provider.explain_unusable(shorten_message(trial.error), trial.absent)),
        installable=bool(provider.wheels) and sys.platform in provider.systems,
        installed=not trial.absent,
        python=target.python,
        caveats=(*(trial.info.caveats if trial.info else ()), *provider.caveats(target)),
    )
