"""Where and how a model is to run: plain data that a provider makes and the worker obeys."""

from dataclasses import dataclass, field

CPU = "CPUExecutionProvider"


@dataclass(frozen=True)
class Target:
    runtime: str = "onnxruntime"  # or "openvino"
    name: str = CPU  # ONNX Runtime's name for the provider, or an OpenVINO device
    options: dict[str, str] = field(default_factory=dict)  # provider options, or OpenVINO properties
    config: dict[str, str] = field(default_factory=dict)  # ONNX Runtime's session entries
    threads: int | None = None
    optimization: str = "all"
    custom_ops: tuple[str, ...] = ()
    python: str | None = None  # the worker's interpreter, if not ours
    environment: dict[str, str] = field(default_factory=dict)  # the worker's extra variables
