"""OpenVINO's properties that may make a model faster, and the code that applies a target's properties."""

from collections.abc import Collection

from rooflight.backends.tuning import Tweak
from rooflight.execution.worker.target import Target


def tweaks(target: Target, ops: Collection[str]) -> list[Tweak]:
    if not target.on_cpu:
        return []
    return [Tweak("threads not pinned", options={"ENABLE_CPU_PINNING": "NO"})]


def load_code(target: Target) -> str:
    properties: dict[str, object] = {"PERFORMANCE_HINT": "LATENCY", **target.options}
    if target.threads and target.on_cpu:
        properties["INFERENCE_NUM_THREADS"] = target.threads
    on_device = [
        "source = core.read_model(model_path)",
        "# If the model has dynamic dimensions, fix them here: source.reshape({input_name: shape})",
        f"model = core.compile_model(source, {target.name!r}, properties)",
    ]
    return "\n".join(
        [
            "import openvino as ov",
            "",
            "core = ov.Core()",
            *(f"core.add_extension({library!r})" for library in target.custom_ops),
            f"properties = {properties!r}",
            *([f"model = core.compile_model(model_path, {target.name!r}, properties)"] if target.on_cpu else on_device),
        ]
    )
