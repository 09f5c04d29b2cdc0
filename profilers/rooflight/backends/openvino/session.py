"""A model compiled by OpenVINO."""

import time
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import openvino as ov
from numpy.typing import NDArray

from rooflight.backends.caveats import SOFTWARE
from rooflight.backends.openvino.layers import Counter, Layer, ModelTensor
from rooflight.errors import RooflightError, suggest
from rooflight.execution.worker.session import SessionInfo
from rooflight.execution.worker.target import Target
from rooflight.execution.worker.values import NARROW, Value, element_name, raw_dtype
from rooflight.records import elements


class OpenVinoSession:
    def __init__(self, target: Target, model: Path, counted: bool = False) -> None:
        """With `counted`, each layer is timed."""
        self._core, self._device, self._remote = ov.Core(), target.name, dict[Any, Any]()
        if not any(device.startswith(target.name) for device in self._core.available_devices):
            raise RooflightError(
                "no-such-device",
                "OpenVINO has no device '{device}' here. It finds {found}; choose one with {--device}, or install the "
                "device's driver.",
                device=target.name,
                found=", ".join(self._core.available_devices),
            )
        for library in target.custom_ops:
            self._core.add_extension(library)
        self._target, self.is_gpu = target, target.name.startswith("GPU")
        self._properties: dict[str, Any] = {"PERFORMANCE_HINT": "LATENCY", **target.options, "PERF_COUNT": counted}
        if target.threads and target.name == "CPU":
            self._properties["INFERENCE_NUM_THREADS"] = target.threads
        began = time.perf_counter()
        self._model = self._core.read_model(str(model))
        self.load_ms = (time.perf_counter() - began) * 1000
        # An NPU takes no dynamic shapes, and a GPU runs them with slower kernels and does not say what they were.
        self.reshapes = not target.on_cpu and any(port.partial_shape.is_dynamic for port in self._model.inputs)
        self._shapes: dict[int, list[int]] | None = None
        if not self.reshapes:
            self._compile()
        if target.on_cpu:
            self._model = None  # Its weights would count towards the peak memory.

    def compile_for(self, feeds: dict[str, Value]) -> None:
        if not self.reshapes:
            return
        shapes = {index: list(_feed_for(port, feeds).shape) for index, port in enumerate(self._model.inputs)}
        if shapes != self._shapes:
            self._model.reshape({index: ov.PartialShape(shape) for index, shape in shapes.items()})
            self._compile()
            self._shapes = shapes

    def bind(self, feeds: dict[str, Value], shared: dict[str, str]) -> None:
        self.compile_for(feeds)
        for port in self._compiled.inputs:
            self._request.set_tensor(port, _to_tensor(_feed_for(port, feeds), port))

    def pin(self, feeds: dict[str, Value], on_host: Collection[str] = ()) -> None:
        """Any device but the CPU would copy a tensor of ours in each run."""
        if self._target.on_cpu:
            self.bind(feeds, {})
            self.run()
            return
        self.compile_for(feeds)
        for port in self._compiled.inputs:  # A request's own tensors are in memory that its device can read.
            _to_tensor(_feed_for(port, feeds), port).copy_to(self._request.get_tensor(port))
        self.run()
        if self.is_gpu:  # A discrete one would read those over the bus.
            self._move_to_device()

    def run(self) -> None:
        if self._remote:  # `infer` would try to show the outputs as arrays
            self._request.start_async()
            self._request.wait()
        else:
            self._request.infer(share_outputs=True)

    def wait(self) -> None:
        """Does nothing, because `run` is synchronous."""

    def outputs(self) -> dict[str, Value]:
        ports = self._compiled.outputs
        return {name: _to_array(self._on_host(port)) for port in ports for name in port.get_names()}

    def describe(self) -> SessionInfo:
        has_threads = "INFERENCE_NUM_THREADS" in self._compiled.get_property("SUPPORTED_PROPERTIES")
        threads = self._compiled.get_property("INFERENCE_NUM_THREADS") if has_threads else None
        name = self._full_name(self._device)
        # An OpenCL driver that runs on the CPU has the CPU's name.
        is_software = self.is_gpu and name.startswith(self._full_name("CPU"))
        runtime = f"OpenVINO {ov.get_version().partition('-')[0]}"
        return SessionInfo(runtime, name, threads, (SOFTWARE,) if is_software else ())

    def devices(self) -> list[tuple[str, str]]:
        return [(device, self._full_name(device)) for device in self._core.available_devices]

    def providers(self) -> list[str]:
        return []

    def counters(self) -> list[Counter]:
        """Returns the executed layers. Their times are means over every run on a CPU, and the last run's on an NPU."""
        return [
            Counter(each.node_name, each.node_type, each.exec_type, each.real_time.total_seconds() * 1e6)
            for each in self._request.get_profiling_info()
            if each.status.name == "EXECUTED"
        ]

    def model_tensors(self) -> list[ModelTensor]:
        """Returns the named tensors of the model as it was read, where their shapes are known. Not on the CPU."""
        ports = (port for op in self._model.get_ordered_ops() for port in op.outputs() if port.partial_shape.is_static)
        return [
            ModelTensor(name, port.get_element_type().get_type_name(), list(port.shape))
            for port in ports
            for name in port.get_names()
        ]

    def layers(self) -> list[Layer]:
        """Returns the executed graph. Its shapes are those of the last run."""
        return [_layer(op) for op in self._compiled.get_runtime_model().get_ordered_ops()]

    def _compile(self) -> None:
        began = time.perf_counter()
        try:
            self._compiled = self._core.compile_model(self._model, self._device, self._properties)
        except RuntimeError as error:
            self._refuse_unknown_property(self._target, error)
            raise
        self._request, self._remote = self._compiled.create_infer_request(), {}
        self.compile_ms = (time.perf_counter() - began) * 1000

    def _move_to_device(self) -> None:
        context = self._core.get_default_context(self._device)
        for port in (*self._compiled.inputs, *self._compiled.outputs):
            held = self._request.get_tensor(port)
            if held.size and port.partial_shape.is_static:
                remote = context.create_tensor(held.get_element_type(), held.get_shape(), {})
                remote.copy_from(held)
                self._request.set_tensor(port.any_name, remote)
                self._remote[port.any_name] = remote

    def _on_host(self, port: Any) -> Any:
        if (remote := self._remote.get(port.any_name)) is None:
            return self._request.get_tensor(port)
        tensor = ov.Tensor(port.get_element_type(), port.shape)
        remote.copy_to(tensor)
        return tensor

    def _refuse_unknown_property(self, target: Target, error: RuntimeError) -> None:
        """Names the property that the device refused. Some unlisted ones work, so this runs only after a failure."""
        supported = self._core.get_property(self._device, "SUPPORTED_PROPERTIES")
        for key in target.options:
            if key not in supported and key in str(error):
                raise RooflightError(
                    "no-such-option",
                    "OpenVINO's {device} has no property '{key}'. {suggestion}",
                    device=self._device,
                    key=key,
                    suggestion=suggest(key, [name for name, access in supported.items() if access != "RO"]),
                ) from error

    def _full_name(self, device: str) -> str:
        return str(self._core.get_property(device, "FULL_DEVICE_NAME")).strip()


def open_session(target: Target, model: Path) -> OpenVinoSession:
    return OpenVinoSession(target, model)


def _layer(op: Any) -> Layer:
    info = {key: value.astype(str) for key, value in op.get_rt_info().items()}
    sources = [port.get_source_output() for port in op.inputs()]
    return Layer(
        name=op.get_friendly_name(),
        id=op.get_name(),
        type=info.get("layerType", op.get_type_name()),
        primitive=info.get("primitiveType", ""),
        precision=info.get("runtimePrecision", ""),
        order=int(order) if (order := info.get("execOrder", "")).isdecimal() else 0,
        mean_us=int(mean) if (mean := info.get("execTimeMcs", "")).isdecimal() else None,
        originals=info.get("originalLayersNames", ""),
        inputs=[(source.get_node().get_name(), source.get_index()) for source in sources],
        outputs=[
            (port.get_element_type().get_type_name(), list(port.shape) if port.partial_shape.is_static else None)
            for port in op.outputs()
        ],
    )


def _feed_for(port: Any, feeds: dict[str, Value]) -> NDArray[Any]:
    name = next(iter(port.get_names() & feeds.keys()), port.any_name)
    if not isinstance(value := feeds[name], np.ndarray):
        raise RooflightError(
            "input-not-a-tensor",
            "OpenVINO takes only tensors, and input '{name}' is not one. Use the cpu provider.",
            name=name,
        )
    return value


def _to_tensor(value: NDArray[Any], port: Any) -> Any:
    if element_name(value) == "string":
        return ov.Tensor(value.astype(str))
    tensor = ov.Tensor(port.get_element_type(), ov.Shape(value.shape))
    if value.size:
        tensor.data[...] = value.view(tensor.data.dtype) if value.dtype.names else value
    return tensor


def _to_array(tensor: Any) -> NDArray[Any]:
    name = elements.from_spelling(tensor.get_element_type().get_type_name())
    array: NDArray[Any] = np.array(tensor.str_data if name == "string" else tensor.data)
    return array.view(raw_dtype(name)) if name in NARROW else array
