"""What can run on this machine, and why the rest cannot."""

import sys
from dataclasses import asdict, dataclass

from rooflight.backends.provider import Provider
from rooflight.backends.registry import PROVIDERS, find_provider
from rooflight.errors import RooflightError
from rooflight.execution import machine
from rooflight.execution.control import Control
from rooflight.execution.executor import Runner
from rooflight.execution.failures import tidy
from rooflight.execution.worker.job import Json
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
    """Every provider that we know, then any other that the runtime has. It takes a second or two."""
    known, others = _try(list(PROVIDERS.values()), control or Control(), python)
    return known + _try([find_provider(name) for name in others], control or Control(), python)[0]


def status_of(provider: Provider, control: Control, python: str | None = None) -> ProviderStatus:
    return _try([provider], control, python)[0][0]


def _try(providers: list[Provider], control: Control, python: str | None) -> tuple[list[ProviderStatus], list[str]]:
    """Tries each in its own interpreter. Also names the providers in ours that we have no file for."""
    targets = {provider.name: provider.configure(RunSpec("", provider.name, python=python)) for provider in providers}
    answers: dict[str, Json] = {}
    with scratch() as folder:
        runner = Runner(folder, control, _TIME_S)
        for interpreter in dict.fromkeys(target.python for target in targets.values()):
            answers |= _ask(runner, {name: target for name, target in targets.items() if target.python == interpreter})
    ours = {*(provider.ort_name for provider in PROVIDERS.values()), *_NO_KERNELS}
    others = [name for name in answers.get("cpu", {}).get("providers", ()) if name not in ours]
    return [_status(provider, targets[provider.name], answers[provider.name]) for provider in providers], others


def _ask(runner: Runner, targets: dict[str, Target]) -> dict[str, Json]:
    """One worker tries them all. If it dies, each gets its own, so that the culprit alone is blamed."""
    request = {"targets": {name: asdict(target) for name, target in targets.items()}}
    try:
        return runner.run("rooflight.backends.survey_task:survey", request, next(iter(targets.values()))).result
    except RooflightError as error:
        if len(targets) == 1:
            return {name: {"error": str(error), "absent": False} for name in targets}
        return {name: _ask(runner, {name: target})[name] for name, target in targets.items()}


def _status(provider: Provider, target: Target, answer: Json) -> ProviderStatus:
    devices = tuple(Device(*device) for device in answer.get("devices", ()))
    return ProviderStatus(
        provider.name,
        provider.title,
        "error" not in answer,
        _TIMINGS[provider.timing],
        answer.get("runtime"),
        devices or ((Device("CPU", machine.cpu_name()),) if provider.name == "cpu" else ()),
        provider.refusal(tidy(answer["error"]), answer["absent"]) if "error" in answer else None,
        bool(provider.wheels) and sys.platform in provider.systems,
        not answer.get("absent"),
        target.python,
        (*answer.get("caveats", ()), *provider.caveats(target)),
    )
