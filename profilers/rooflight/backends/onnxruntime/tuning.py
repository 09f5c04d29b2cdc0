"""ONNX Runtime's session settings that may make a model faster, and the code that applies a target's settings."""

from collections.abc import Collection

from rooflight.backends.onnxruntime.names import CPU, NO_FALLBACK, OPENVINO_EP, QNN, SOFTWARE_DEVICE
from rooflight.backends.tuning import Tweak
from rooflight.execution.worker.target import Target

_DISABLE = "optimization.disable_specified_optimizers"
_LEVELS = {
    "none": "ORT_DISABLE_ALL",
    "basic": "ORT_ENABLE_BASIC",
    "extended": "ORT_ENABLE_EXTENDED",
    "all": "ORT_ENABLE_ALL",
}
# The optimisers whose fused kernel can be slower than its parts, each with the ops that it acts on.
_OPTIMIZERS = {
    "SkipLayerNormFusion": {"LayerNormalization", "ReduceMean"},
    "BiasGeluFusion": {"Gelu", "Erf"},
    "QuickGeluFusion": {"Sigmoid"},
    "DynamicQuantizeMatMulFusion": {"DynamicQuantizeLinear"},
}


def tweaks(target: Target, ops: Collection[str]) -> list[Tweak]:
    found = []
    if target.name == CPU and target.threads != 1:
        found.append(Tweak("no spinning", options={"session.intra_op.allow_spinning": "0"}))
    if target.optimization != "all":
        return found
    if "Conv" in ops:  # The top level mainly adds a blocked memory layout for convolutions.
        found.append(Tweak("optimisation level extended", optimization="extended"))
    found.append(Tweak("optimisation level basic", optimization="basic"))
    if target.name == CPU:
        relevant = [name for name, acts_on in _OPTIMIZERS.items() if not acts_on.isdisjoint(ops)]
        found += [Tweak(f"{name} off", options={_DISABLE: name}) for name in relevant]
    return found


def load_code(target: Target) -> str:
    variables = [f"os.environ[{key!r}] = {value!r}" for key, value in target.environment.items()]
    lines = ["import os", "", *variables, ""] if variables else []
    lines += ["import onnxruntime as ort", "", "options = ort.SessionOptions()"]
    if target.static_dims == "required":
        lines.append("# Fix each dynamic dimension here, with options.add_free_dimension_override_by_name(name, size).")
    if target.optimization != "all":
        lines.append(f"options.graph_optimization_level = ort.GraphOptimizationLevel.{_LEVELS[target.optimization]}")
    if target.threads:
        lines.append(f"options.intra_op_num_threads = {target.threads}")
    if target.memory == "dml":
        lines.append("options.enable_mem_pattern = False")
    lines += [f"options.add_session_config_entry({key!r}, {value!r})" for key, value in target.config.items()]
    lines += [f"options.register_custom_ops_library({library!r})" for library in target.custom_ops]
    session = f"session = ort.InferenceSession(model_path, options, providers={_providers(target)!r})"
    if not target.plugin:
        return "\n".join([*lines, session])
    return "\n".join(
        [
            *lines,
            f"if {target.name!r} in ort.get_available_providers():",
            f"    {session}",
            "else:  # The provider comes as a plug-in.",
            f"    import {target.plugin} as plugin",
            "",
            f"    ort.register_execution_provider_library({target.name!r}, plugin.get_library_path())",
            f"    devices = [device for device in ort.get_ep_devices() if device.ep_name == {target.name!r}]",
            *(_only_of_type(target.device) if target.name == QNN else []),
            f"    options.add_provider_for_devices(devices[:1], {target.options!r})  # The first device.",
            "    session = ort.InferenceSession(model_path, options)",
        ]
    )


def _only_of_type(device: str | None) -> list[str]:
    kind = "CPU" if device == SOFTWARE_DEVICE else device
    return [f"    devices = [each for each in devices if each.device.type.name == {kind!r}]"]


def _providers(target: Target) -> list[object]:
    options = dict(target.options)
    if target.name == OPENVINO_EP:
        options["device_type"] = target.device or "CPU"
    elif target.memory == "dml" and target.device and target.device.isdecimal():
        options["device_id"] = target.device
    first = (target.name, options) if options else target.name
    return [first] if target.name == CPU or NO_FALLBACK in target.config else [first, CPU]
