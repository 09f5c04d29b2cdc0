"""What Rooflight knows of a provider."""

import os
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from rooflight.backends.environments import private_python
from rooflight.errors import RooflightError
from rooflight.execution.worker.target import HOST, Target
from rooflight.records.kernel import Timing
from rooflight.records.spec import RunSpec

UNTRIED = "not yet run on hardware"
_SESSION_KEYS = ("session.", "optimization.", "ep.", "mlas.")  # options that ONNX Runtime takes per session
_IO_BINDING = "io_binding"
_SYSTEMS = {"linux": "Linux", "win32": "Windows", "darwin": "macOS"}


@dataclass(frozen=True)
class Provider:
    name: str  # as in --provider
    title: str
    make_target: Callable[[RunSpec], Target]
    ort_name: str | None = None  # as ONNX Runtime's traces spell it
    timing: Timing = "kernel"  # what its own trace measures
    max_opset: int | None = None  # the newest that it has kernels for

    needs: str = ""  # the hardware and drivers, in words
    systems: tuple[str, ...] = tuple(_SYSTEMS)  # that it has wheels for
    wheels: dict[str, tuple[str, ...]] = field(default_factory=dict)  # with their requirements; the default first
    unfused: dict[str, str] = field(default_factory=dict)  # session entries that keep it from fusing the graph
    compiles: Callable[[Target], bool] = lambda target: False  # whether it makes opaque partitions of a graph
    with_cache: Callable[[Target, Path], Target | None] | None = None  # turns on its compile cache, in this folder
    caveats: Callable[[Target], tuple[str, ...]] = lambda target: ()

    def configure(self, spec: RunSpec) -> Target:
        """The interpreter is the user's own, or else the provider's private one, or else ours."""
        target = self.make_target(spec)
        if target.resident and target.memory == HOST:
            raise RooflightError(f"{self.name} has no device memory to bind to. Leave out --option {_IO_BINDING}.")
        return replace(target, python=target.python or private_python(self.name))

    def refusal(self, said: str, absent: bool) -> str:
        """Why it cannot be used, and the way to get it. `said` is the worker's account."""
        needs = f" It needs {self.needs}." if self.needs else ""
        if not absent:
            return f"{self.title} did not start: {said.rstrip('.')}.{needs}"
        if not self.wheels:
            return f"{said} Name an interpreter that has it with --python."
        if sys.platform not in self.systems:
            return f"{self.title} runs only on {' and '.join(map(_SYSTEMS.__getitem__, self.systems))}."
        return f"{self.title} is not installed. Get it with `rooflight providers install {self.name}`.{needs}"


def base_target(spec: RunSpec, name: str, runtime: str = "onnxruntime", **defaults: str) -> Target:
    """A target with the request's common settings. The user's options go over `defaults`."""
    python = spec.python and os.path.abspath(shutil.which(spec.python) or Path(spec.python).expanduser())  # noqa: PTH100
    libraries = tuple(str(Path(library).expanduser().absolute()) for library in spec.custom_ops)
    options = {**defaults, **spec.options}
    resident = is_on(options.pop(_IO_BINDING, "0"))
    config = {key: options.pop(key) for key in list(options) if key.startswith(_SESSION_KEYS)}
    return Target(runtime, name, options, config, spec.threads, spec.optimization, libraries, python, resident=resident)


def is_on(value: str) -> bool:
    return value.lower() not in ("0", "false", "no", "off")


def device_number(spec: RunSpec) -> str:
    if not (spec.device or "0").isdecimal():
        raise RooflightError(f"{spec.provider} takes a device's number, not '{spec.device}'. Try --device 0.")
    return spec.device or "0"
