"""A model loaded in ONNX Runtime."""

import ctypes
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort
from numpy.typing import NDArray

from rooflight.backends.onnxruntime import devices
from rooflight.backends.onnxruntime.names import RECORD_ASSIGNMENT
from rooflight.errors import RooflightError
from rooflight.execution.worker.session import Session, SessionInfo, trivial_session
from rooflight.execution.worker.target import HOST, Target
from rooflight.execution.worker.values import NARROW, Value, element_name, raw_dtype
from rooflight.records import elements

WEIGHTS = "executed.data"  # beside the executed graph
_LEVELS = {
    "none": ort.GraphOptimizationLevel.ORT_DISABLE_ALL,
    "basic": ort.GraphOptimizationLevel.ORT_ENABLE_BASIC,
    "extended": ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED,
    "all": ort.GraphOptimizationLevel.ORT_ENABLE_ALL,
}


class OrtSession:
    def __init__(
        self, target: Target, model: Path | bytes, trace: Path | None = None, executed: Path | None = None
    ) -> None:
        """With `trace`, runs are traced until `end_trace`. `executed` receives the optimised graph."""
        self._target = target
        self._reopen = lambda resized: devices.create(resized, model, _options(resized))
        options = _options(target)
        if trace:
            options.enable_profiling = True
            options.profile_file_prefix = str(trace)
        if executed:
            options.optimized_model_filepath = str(executed)
            # Inside the graph, the weights would cost their size in memory again, and stop at 2 GB.
            options.add_session_config_entry("session.optimized_model_external_initializers_file_name", WEIGHTS)
            options.add_session_config_entry("session.optimized_model_external_initializers_min_size_in_bytes", "256")
        self._session = devices.create(target, model, options)
        self._names = [output.name for output in self._session.get_outputs()]
        self._feeds: dict[str, Any] = {}
        self._binding: Any = None
        self._fresh: list[str] = []  # the bound outputs that each run allocates anew
        self._shares_device_buffers = False
        self._results: list[Any] = []
        self._queued: Any = None  # the options of a run that does not wait for the device
        self._held_back = False  # a run that has been asked for, and is not queued yet
        self._fence: Session | None = None

    def compile_for(self, feeds: dict[str, Value]) -> None:
        self._session = devices.fit_to_inputs(self._session, self._target, feeds, self._reopen)

    def bind(self, feeds: dict[str, Value], shared: dict[str, str]) -> None:
        self._feeds, self._binding, self._queued, self._held_back = feeds, None, None, False
        if not shared:
            self.compile_for(feeds)
        ends = [*self._session.get_inputs(), *self._session.get_outputs()]
        if shared or self._target.resident or any(_element(end.type) in NARROW for end in ends):
            self._bind_inputs(feeds)  # a plain run can do none of these
        if shared:
            self._share(shared)

    def pin(self, feeds: dict[str, Value], on_host: Collection[str] = ()) -> None:
        self._bind_inputs(feeds)
        self._fresh = []
        for name in self._names:
            self._bind_output(name, name not in on_host)
        if self._target.memory != HOST:
            self._queued = ort.RunOptions()
            self._queued.add_run_config_entry("disable_synchronize_execution_providers", "1")
            self._binding.synchronize_inputs()
        self.run()
        self.wait()

    def run(self) -> None:
        if self._binding is None:
            self._results = []  # frees the last outputs first, as a caller's loop would
            self._results = self._session.run(self._names, self._feeds)
            return
        for name in self._fresh:
            self._bind_output(name, self._target.resident)
        if self._queued and self._target.memory == "cann":
            # Only a run can wait for CANN, as it has no Sync(). So the latest one is held back, to end the batch.
            is_first_of_batch, self._held_back = not self._held_back, True
            if is_first_of_batch:
                return
        self._session.run_with_iobinding(self._binding, self._queued)
        if self._target.resident and self._queued is None:
            self.wait()

    def wait(self) -> None:
        if self._target.memory == HOST or self._binding is None:
            return
        if self._held_back:
            self._held_back = False
            self._session.run_with_iobinding(self._binding, None)
        self._binding.synchronize_outputs()
        # On WebGPU that call does not wait. Reading another session's output does, because they share one queue.
        if self._target.memory == "webgpu":
            self._fence = self._fence or trivial_session(replace(self._target, resident=False))
            self._fence.run()

    def call(self) -> None:
        self.run()

    def outputs(self) -> dict[str, Value]:
        if self._binding is None:
            results = self._results
        elif self._target.resident or self._queued or self._shares_device_buffers:
            self.wait()
            results = self._binding.copy_outputs_to_cpu()
        else:
            results = list(map(to_value, self._binding.get_outputs()))
        return dict(zip(self._names, results, strict=True))

    def describe(self) -> SessionInfo:
        return devices.describe(self._target)

    def devices(self) -> list[tuple[str, str]]:
        return devices.list_devices(self._target)

    def providers(self) -> list[str]:
        return list(ort.get_available_providers())

    def assignment(self) -> list[tuple[str, list[str]]]:
        """Lists each group of nodes that a provider took, if the target asks and the runtime is new enough."""
        if RECORD_ASSIGNMENT not in self._target.config or not hasattr(
            self._session, "get_provider_graph_assignment_info"
        ):
            return []
        groups = self._session.get_provider_graph_assignment_info()
        return [(group.ep_name, [node.name for node in group.get_nodes()]) for group in groups]

    def end_trace(self) -> Path:
        """Returns the trace's file. From here on the session runs untraced, at full speed."""
        return Path(self._session.end_profiling())

    def _bind_inputs(self, feeds: dict[str, Value]) -> None:
        self._binding, self._fresh = self._session.io_binding(), self._names
        self._feeds = feeds  # the binding borrows their memory
        self._shares_device_buffers = False
        for name, value in feeds.items():
            if value is not None:
                self._binding.bind_ortvalue_input(name, to_ort(name, value))

    def _bind_output(self, name: str, on_device: bool) -> None:
        memory = self._target.memory if on_device else HOST
        # DirectML and WebGPU call their memory number 0, whichever the adapter.
        number = int(self._target.options.get("device_id", 0)) if memory in ("cuda", "cann") else 0
        self._binding.bind_output(name, memory, number)

    def _share(self, shared: dict[str, str]) -> None:
        """Makes one run, and binds the buffer that it made for each present tensor as both the past and the present.

        Those buffers are in the provider's own memory. One of the host's would be copied there and back in every run.
        """
        for name in self._names:
            self._bind_output(name, self._target.resident or name in shared.values())
        self._session.run_with_iobinding(self._binding, None)
        buffers = dict(zip(self._names, self._binding.get_outputs(), strict=True))
        self._bind_inputs({name: value for name, value in self._feeds.items() if name not in shared})
        for past, present in shared.items():
            self._binding.bind_ortvalue_input(past, buffers[present])
        for name in self._names:  # A binding gives its outputs in the order in which they were first bound.
            if name in shared.values():
                self._binding.bind_ortvalue_output(name, buffers[name])
            else:
                self._bind_output(name, self._target.resident)
        self._fresh = [name for name in self._names if name not in shared.values()]
        self._shares_device_buffers = self._target.memory != HOST


def open_session(target: Target, model: Path) -> OrtSession:
    return OrtSession(target, model)


def _options(target: Target) -> Any:
    options = ort.SessionOptions()
    options.log_severity_level = 3
    options.graph_optimization_level = _LEVELS[target.optimization]
    options.intra_op_num_threads = target.threads or 0
    for key, value in target.config.items():
        options.add_session_config_entry(key, value)
    for library in target.custom_ops:
        options.register_custom_ops_library(library)
    return options


def _element(declared: str) -> str | None:
    """Returns the element type in ONNX Runtime's "tensor(float)"."""
    return elements.from_spelling(declared.removeprefix("tensor(").removesuffix(")"))


def to_ort(name: str, value: Value) -> Any:
    if not isinstance(value, np.ndarray) or element_name(value) == "string":
        raise RooflightError(
            "input-cannot-be-bound",
            "Input '{name}' is not a numeric tensor, so it cannot go through the I/O binding that bf16, fp8 "
            "and a shared KV cache need. Profile a model that has only one of the two.",
            name=name,
        )
    element = elements.ELEMENTS[element_name(value)]
    if element.name not in NARROW:
        return ort.OrtValue.ortvalue_from_numpy(value)
    if element.bits and element.bits < 8:  # ONNX packs these, low bits first
        planes = np.unpackbits(value.view("u1").reshape(-1, 1), axis=1, count=element.bits, bitorder="little")
        packed = np.packbits(planes, bitorder="little")
        result = ort.OrtValue.ortvalue_from_shape_and_type(value.shape, element.onnx)
        ctypes.memmove(result.data_ptr(), packed.ctypes.data, packed.size)
        return result
    return ort.OrtValue.ortvalue_from_numpy_with_onnx_type(value[element.name], element.onnx)


def to_value(value: Any) -> Value:
    if not value.has_value() or not value.is_tensor():
        return None
    name = elements.from_onnx(value.element_type())
    if name not in NARROW:
        array: NDArray[Any] = value.numpy()
        return array
    shape, bits = value.shape(), elements.bits(name) or 8
    data = np.frombuffer(ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes()), "u1")
    if bits < 8:
        planes = np.unpackbits(data, count=int(np.prod(shape)) * bits, bitorder="little").reshape(-1, bits)
        data = np.packbits(planes, axis=1, bitorder="little").ravel()
    return data.view(raw_dtype(name)).reshape(shape)
