"""Where and how a model is to run: plain data that a backend makes and a worker obeys."""

from dataclasses import dataclass, field, replace
from typing import Literal

HOST = "cpu"  # the host's memory, as ONNX Runtime's I/O binding spells it


@dataclass(frozen=True)
class Target:
    """The default is ONNX Runtime's CPU provider, which also gives reference outputs."""

    runtime: str = "onnxruntime"  # a folder in `backends`
    name: str = "CPUExecutionProvider"  # the runtime's own name for the provider or device
    options: dict[str, str] = field(default_factory=dict)  # provider options, or OpenVINO properties
    config: dict[str, str] = field(default_factory=dict)  # ONNX Runtime's session entries
    threads: int | None = None
    optimization: str = "all"
    custom_ops: tuple[str, ...] = ()
    python: str | None = None  # the worker's interpreter, if not ours
    environment: dict[str, str] = field(default_factory=dict)  # the worker's extra variables
    on_cpu: bool = True  # the work is done by this machine's own cores, through their caches
    # The rest is for ONNX Runtime's accelerators.
    device: str | None = None  # a number, or part of a name, among the devices that the provider lists
    plugin: str | None = None  # the module that brings the provider, where the wheel does not
    memory: str = HOST  # where the provider keeps tensors, as I/O binding spells it
    resident: bool = False  # whole inferences leave their inputs and outputs there
    # With dynamic shapes, a provider that prefers static ones compiles less, and one that requires them takes no node.
    static_dims: Literal["no", "preferred", "required"] = "no"
    dim_sizes: dict[str, int] = field(default_factory=dict)  # the dynamic dimensions that the session fixes, by name

    def with_entries(self, entries: dict[str, str]) -> "Target":
        return replace(self, config=self.config | entries)
