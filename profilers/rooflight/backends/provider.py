"""What a backend declares about itself and its providers. Other code reads these, and never compares names."""

import os
import shutil
import sys
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

from rooflight.backends.environments import private_python
from rooflight.errors import RooflightError
from rooflight.execution.executor import Executor
from rooflight.execution.worker.target import HOST, Target
from rooflight.records.diagnostics import Diagnostic, diagnostic
from rooflight.records.kernel import Timing
from rooflight.records.spec import RunSpec
from rooflight.store.paths import user_path

SESSION_PREFIXES = ("session.", "optimization.", "ep.", "mlas.")  # options that ONNX Runtime takes per session
IO_BINDING, STATIC_DIMS = "io_binding", "static_dims"
OWN_OPTIONS = (IO_BINDING, STATIC_DIMS)  # Rooflight's, which no runtime sees
# The options, and the ends of the session entries, that make a provider record one run's commands and replay them.
_GRAPH_CAPTURE = (
    "enable_cuda_graph",
    "cuda_graph_enable",
    "enable_hip_graph",
    "hip_graph_enable",
    "enable_graph_capture",
    "enableGraphCapture",
)
_DISABLED_OPTIMIZERS = "optimization.disable_specified_optimizers"
_SYSTEMS = {"linux": "Linux", "win32": "Windows", "darwin": "macOS"}


@dataclass(frozen=True)
class Backend:
    name: str  # its folder, which has a `session` module for the worker and a `profile` module for the caller
    distributions: tuple[str, ...]  # the packages that may carry it
    writes_executed_graph: bool  # as an ONNX model, from which single kernels can be extracted
    shares_kv_buffers: bool  # it can bind a decoder's past and present to one buffer
    follows_linked_weights: bool  # it reads external weights through a symlink
    fuses_elementwise: bool  # it makes one pass of a chain of element-wise ops, even with optimisation off
    session_entries: tuple[str, ...] = ()  # those that it is known to read


@dataclass(frozen=True)
class Provider:
    name: str  # as in --provider
    title: str
    backend: Backend
    make_target: Callable[[RunSpec], Target]
    ort_name: str | None = None  # as ONNX Runtime's traces spell it
    timing: Timing = "kernel"  # what its own trace measures
    is_fallback: bool = False  # it takes the nodes that other providers leave, and widens 16-bit floats to compute
    max_opset: int | None = None  # the newest that it has kernels for
    int8_per_tensor: bool = False  # its int8 kernels want one scale a tensor, not one a channel
    partial_contrib_rotary: bool = True  # its com.microsoft.RotaryEmbedding can rotate only part of each head
    runs_onnxruntime_fusions: bool = False  # it has kernels for com.microsoft's fused ops, such as MultiHeadAttention
    option_names: tuple[str, ...] | None = None  # the options that it reads, if it ignores others in silence
    needs: str = ""  # the hardware and drivers, as part of a message's template
    systems: tuple[str, ...] = tuple(_SYSTEMS)  # that it has wheels for
    wheels: dict[str, tuple[str, ...]] = field(default_factory=dict)  # with their requirements; the default first
    choose_wheel: Callable[[Executor], str] | None = None  # if the default depends on the machine
    devices: dict[str, str] = field(default_factory=dict)  # what --device takes, if the runtime does not list it
    dtype_notes: dict[str, str] = field(default_factory=dict)  # what becomes of a conversion that it has no kernels for
    no_fusion_entries: dict[str, str] = field(default_factory=dict)  # session entries that stop it fusing the graph
    no_fallback_entries: dict[str, str] = field(default_factory=dict)  # session entries that forbid CPU fallback
    is_cpu: Callable[[str | None], bool] = lambda device: False  # whether this device is the machine's own cores
    compiles: Callable[[Target], bool] = lambda target: False  # whether it makes opaque partitions of a graph
    with_cache: Callable[[Target, Path], Target | None] | None = None  # turns on its compile cache, in this folder
    caveats: Callable[[Target], tuple[str, ...]] = lambda target: ()  # shown beside its name

    def configure(self, spec: RunSpec) -> Target:
        """Returns the request's target. Its interpreter is the user's, or else the provider's own, or else ours."""
        target = self.make_target(spec)
        if target.resident and target.memory == HOST:
            raise RooflightError(
                "no-device-memory",
                "{provider} has no device memory to bind to. Leave io_binding out of {--option}.",
                provider=self.name,
            )
        on_cpu = self.is_cpu(target.device or spec.device)
        if not on_cpu:
            _refuse_graph_capture(spec)
        return replace(
            target,
            runtime=self.backend.name,
            python=target.python or private_python(self.name),
            on_cpu=on_cpu,
            static_dims=target.static_dims if is_on(spec.options.get(STATIC_DIMS, "1")) else "no",
        )

    def explain_unusable(self, said: str, absent: bool) -> Diagnostic:
        """Says why it cannot be used, and how to get it. `said` is the worker's error message."""
        needs = f" It needs {self.needs}." if self.needs else ""
        if not absent:
            template = "{title} did not start: {said}." + needs
            return diagnostic("provider-failed", template, title=self.title, said=said.rstrip("."))
        if sys.platform not in self.systems:
            systems = " and ".join(_SYSTEMS[system] for system in self.systems)
            return diagnostic(
                "provider-wrong-system", "{title} runs only on {systems}.", title=self.title, systems=systems
            )
        if not self.wheels:
            return diagnostic("provider-absent", "{said} Name an interpreter that has it with {--python}.", said=said)
        return diagnostic(
            "provider-not-installed",
            "{title} is not installed. Get it with `rooflight providers install {name}`." + needs,
            title=self.title,
            name=self.name,
        )


def _refuse_graph_capture(spec: RunSpec) -> None:
    for key, value in spec.options.items():
        if key.endswith(_GRAPH_CAPTURE) and is_on(value):
            raise RooflightError(
                "graph-capture",
                "With {key}, later runs repeat the first one's commands on its buffers: they trace no ops, and "
                "ignore new inputs. Leave it out of {--option}. Capture saves the cost of launching ops, and leaves "
                "their own times as they are.",
                key=key,
            )


def base_target(spec: RunSpec, name: str, **defaults: str) -> Target:
    """Makes a target with the request's common settings. The user's options override `defaults`."""
    python = spec.python and os.path.abspath(shutil.which(spec.python) or user_path(spec.python))  # noqa: PTH100
    options = {**defaults, **spec.options}
    resident = is_on(options.pop(IO_BINDING, "0"))
    options.pop(STATIC_DIMS, None)
    config = {key: options.pop(key) for key in list(options) if key.startswith(SESSION_PREFIXES)}
    if _DISABLED_OPTIMIZERS in config:  # The runtime splits at semicolons, and would ignore a list with commas.
        config[_DISABLED_OPTIMIZERS] = ";".join(config[_DISABLED_OPTIMIZERS].replace(",", " ").split())
    return Target(
        name=name,
        options=options,
        config=config,
        threads=spec.threads,
        optimization=spec.optimization,
        custom_ops=tuple(str(user_path(library)) for library in spec.custom_ops),
        python=python,
        resident=resident,
    )


def is_on(value: str) -> bool:
    return value.lower() not in ("0", "false", "no", "off")


def device_number(spec: RunSpec) -> str:
    if not (spec.device or "0").isdecimal():
        raise RooflightError(
            "device-not-a-number",
            "{provider} takes a device's number, not '{device}'. Set {--device} to 0, for one.",
            provider=spec.provider,
            device=spec.device,
        )
    return spec.device or "0"


def device_among(spec: RunSpec, devices: Collection[str]) -> str:
    """Returns the device that the request names, in any case, or else the first."""
    for device in devices:
        if not spec.device or device.casefold() == spec.device.casefold():
            return device
    raise RooflightError(
        "no-such-device",
        "{provider} has no device '{device}'. Set {--device} to one of: {devices}.",
        provider=spec.provider,
        device=spec.device,
        devices=", ".join(devices),
    )
