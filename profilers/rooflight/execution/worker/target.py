"""Where and how a model is to run: plain data that a provider makes and the worker obeys."""

from dataclasses import dataclass, field, replace

CPU, OPENVINO_EP = "CPUExecutionProvider", "OpenVINOExecutionProvider"
HOST = "cpu"
SOFTWARE, WINE = "software adapter", "under Wine"  # caveats
EMULATED = frozenset({SOFTWARE, WINE})
# Session entries of ONNX Runtime.
NO_FALLBACK, RECORD_ASSIGNMENT = "session.disable_cpu_ep_fallback", "session.record_ep_graph_assignment_info"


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

    # The rest is for ONNX Runtime's accelerators.
    device: str | None = None  # a number, or part of a name, among the devices that the provider lists
    plugin: str | None = None  # the module that brings the provider, where the wheel does not
    memory: str = HOST  # where the provider keeps tensors, as I/O binding spells it
    resident: bool = False  # whole inferences leave their inputs and outputs there

    @property
    def on_cpu(self) -> bool:
        """Whether the work is done by this machine's own cores, through their caches."""
        return self.name in (CPU, "CPU") or (self.name == OPENVINO_EP and self.device == "CPU")

    def with_entries(self, entries: dict[str, str]) -> "Target":
        return replace(self, config=self.config | entries)

    def without_fallback(self) -> "Target":
        """For a model whose time must be this provider's: it fails rather than run on the CPU."""
        return self if self.name == CPU else self.with_entries({NO_FALLBACK: "1"})
