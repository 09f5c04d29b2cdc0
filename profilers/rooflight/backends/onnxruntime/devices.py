"""Starts an ONNX Runtime provider on the right device, and refuses a silent fallback to the CPU."""

import ctypes
import importlib
import importlib.util
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnxruntime as ort

from rooflight.backends.caveats import SOFTWARE, WINE
from rooflight.backends.onnxruntime import drivers
from rooflight.backends.onnxruntime.names import (
    CPU,
    CUDA,
    NO_FALLBACK,
    OPENVINO_EP,
    POWER_PREFERENCE,
    QNN,
    SOFTWARE_DEVICE,
    TENSORRT,
)
from rooflight.errors import RooflightError
from rooflight.execution.worker import dimensions, runtime_log
from rooflight.execution.worker.session import SessionInfo
from rooflight.execution.worker.target import Target
from rooflight.execution.worker.task import TRIVIAL_MODEL, ProviderAbsent, ProviderFailed, job_file, message_of
from rooflight.execution.worker.values import Value

_PLUGINS: set[str] = set()  # the providers that this process has registered
_NAMES_BY_NUMBER = {"cuda": drivers.cuda_names, "cann": drivers.ascend_names}  # by a target's memory
_WARNINGS = 2  # a level of ONNX Runtime's log


class _Device(NamedTuple):
    id: str
    name: str
    handle: Any


def create(target: Target, model: Path | bytes, options: Any) -> Any:
    """Returns a session. If it fails, the error says whether the provider could not start or the model not load."""
    try:
        return _create(target, model, options)
    except (ProviderAbsent, ProviderFailed, RooflightError):
        raise
    except Exception as error:
        if target.name != CPU and not _starts(target):
            raise ProviderFailed(runtime_log.last_error() or message_of(error)) from error
        raise


def fit_to_inputs(session: Any, target: Target, feeds: dict[str, Value], reopen: Callable[[Target], Any]) -> Any:
    """Returns the session, or a new one if its dimensions were fixed at other sizes, or must be fixed and are not."""
    if not target.dim_sizes and target.static_dims != "required":
        return session
    shapes = {name: value.shape for name, value in feeds.items() if isinstance(value, np.ndarray)}
    if not dimensions.accepts(_declared(session), shapes):
        session = reopen(replace(target, dim_sizes={}))
    if target.static_dims == "required" and (sizes := dimensions.named_sizes(_declared(session), shapes)):
        session = reopen(replace(target, dim_sizes=sizes))
    return session


def _declared(session: Any) -> dimensions.Declared:
    return {each.name: each.shape for each in session.get_inputs()}


def describe(target: Target) -> SessionInfo:
    device = _chosen_device(target)
    software = _is_software(target)
    under_wine = sys.platform == "win32" and hasattr(ctypes.CDLL("ntdll"), "wine_get_version")
    plugin = (
        f", plug-in {device.handle.ep_metadata.get('version', '')}".rstrip() if device and _is_plugin(target) else ""
    )
    return SessionInfo(
        runtime=f"ONNX Runtime {ort.__version__}{plugin}",
        device=SOFTWARE if software else None if target.on_cpu else _name(target, device),
        threads=target.threads,
        caveats=tuple(caveat for caveat, holds in ((SOFTWARE, software), (WINE, under_wine)) if holds),
    )


def _name(target: Target, device: _Device | None) -> str:
    """Names the device. Cached ceilings are kept under this name, so another card must get another one."""
    if target.memory == "webgpu":
        return _webgpu_name(target)
    if device:
        return device.name
    if number := target.options.get("device_id"):
        return dict(list_devices(target)).get(number) or f"{target.memory} device {number}"
    return target.device or target.name


def _webgpu_name(target: Target) -> str:
    """WebGPU does not say which adapter it took, so its name is known only where there is one GPU."""
    names = [_hardware_name(each.device) for each in _listed() if each.ep_name == target.name]
    if len(names) == 1:
        return names[0]
    index = target.options.get("adapterIndex")
    choice = f"adapter {index}" if index else f"{target.options.get(POWER_PREFERENCE, 'high-performance')} adapter"
    return f"{choice} among {', '.join(names)}" if names else choice


def list_devices(target: Target) -> list[tuple[str, str]]:
    """Gives each device's id, as in --device, and its name."""
    if target.name == OPENVINO_EP and not _is_plugin(target):
        return [(each, each) for each in ort.capi._pybind_state.get_available_openvino_device_ids()]
    if target.memory in _NAMES_BY_NUMBER:
        return [(str(number), name) for number, name in enumerate(_NAMES_BY_NUMBER[target.memory]())]
    return [(device.id, device.name) for device in _devices(target)]


def _create(target: Target, model: Path | bytes, options: Any) -> Any:
    _prepare(target.name, target.plugin)
    device, settings = _chosen_device(target), target.options
    providers: list[Any] | None = None
    if _is_plugin(target):
        if not device:
            raise ProviderFailed("Its plug-in finds no device.")
        options.add_provider_for_devices([device.handle], settings)
    else:
        if target.name == OPENVINO_EP:
            settings = {**settings, "device_type": target.device or "CPU"}
        elif target.memory == "dml" and (device or target.device):
            settings = {**settings, "device_id": device.id if device else str(target.device)}
        with_cpu = target.name != CPU and NO_FALLBACK not in target.config
        providers = [(target.name, settings), CPU] if with_cpu else [(target.name, settings)]
    if target.memory == "dml":
        options.enable_mem_pattern = False  # DirectML's buffers are handles, which cannot be offset
    for name, size in target.dim_sizes.items():
        options.add_free_dimension_override_by_name(name, size)
    source = model if isinstance(model, bytes) else str(model)
    session = ort.InferenceSession(source, options, providers, enable_fallback=False)
    if target.name not in session.get_providers():  # The runtime has silently fallen back to the CPU.
        raise ProviderFailed(runtime_log.last_error() or "The runtime gave no reason.")
    if target.name != CPU:
        runtime_log.refuse_fallback()
    return session


def _starts(target: Target) -> bool:
    try:
        _create(target, job_file(TRIVIAL_MODEL), ort.SessionOptions())
    except Exception:
        return False
    return True


def _is_plugin(target: Target) -> bool:
    return target.name in _PLUGINS


@cache
def _prepare(name: str, plugin: str | None) -> None:
    """Loads the provider's plug-in, and the libraries that it needs."""
    if name not in ort.get_available_providers():
        if not (plugin and importlib.util.find_spec(plugin)):
            has = ", ".join(ort.get_available_providers())
            raise ProviderAbsent(f"{name} is not in ONNX Runtime {ort.__version__}, which has {has}.")
        ort.register_execution_provider_library(name, importlib.import_module(plugin).get_library_path())
        _PLUGINS.add(name)
    elif name in (CUDA, TENSORRT) and hasattr(ort, "preload_dlls"):
        ort.preload_dlls()  # from NVIDIA's wheels, which are not on the library path
        if name == TENSORRT and importlib.util.find_spec("tensorrt_libs"):
            importlib.import_module("tensorrt_libs")  # which loads its libraries likewise
    elif name == OPENVINO_EP:
        ort.set_default_logger_severity(_WARNINGS)  # Only a warning tells that it has left the NPU for the CPU.
        if sys.platform == "win32":
            with suppress(ImportError, SystemExit):  # the user may have put their own on the path
                importlib.import_module("onnxruntime.tools.add_openvino_win_libs").add_openvino_libs_to_path()


def _is_software(target: Target) -> bool:
    """Tells whether the CPU emulates the device. WebGPU does not name its adapter; DirectML refuses a software one."""
    if target.name == QNN:
        return target.device == SOFTWARE_DEVICE
    if target.memory != "webgpu":
        return False
    files = os.environ.get("VK_DRIVER_FILES") or os.environ.get("VK_ICD_FILENAMES", "")
    forced = all("lvp" in driver or "swiftshader" in driver for driver in files.split(os.pathsep))
    return forced or not any(each.device.type.name == "GPU" for each in _listed())


def _listed() -> list[Any]:
    return list(ort.get_ep_devices()) if hasattr(ort, "get_ep_devices") else []


def _devices(target: Target) -> list[_Device]:
    """Lists the devices to choose from, the fastest first, because DirectML's adapter 0 is often integrated."""
    if target.memory != "dml" and not _is_plugin(target):
        return []
    listed = [each for each in _listed() if each.ep_name == target.name]
    real = [each for each in listed if each.device.metadata.get("is_virtual") != "1"]  # The others can only compile.
    found = [_Device(_id(each, index), _hardware_name(each.device), each) for index, each in enumerate(real)]
    return sorted(found, key=lambda device: int(device.handle.device.metadata.get("DxgiHighPerformanceIndex", 1 << 30)))


def _id(listed: Any, index: int) -> str:
    if listed.ep_name == QNN:
        return SOFTWARE_DEVICE if listed.device.type.name == "CPU" else str(listed.device.type.name)
    return str(listed.ep_metadata.get("ov_device") or listed.ep_options.get("device_id") or index)


def _hardware_name(device: Any) -> str:
    """Only Windows describes a device. Elsewhere its PCI id tells one model from another."""
    model = f" {device.device_id:#06x}" if device.device_id else ""
    return str(device.metadata.get("Description") or f"{device.vendor} {device.type.name}{model}").strip()


def _chosen_device(target: Target) -> _Device | None:
    found, wanted = _devices(target), (target.device or "").casefold()
    if target.memory == "webgpu" and wanted and len(found) != 1:
        raise ProviderFailed(
            f"It cannot be given the device '{target.device}', as it takes only a preference: high-performance or "
            "low-power."
        )
    if not found:
        return None
    by_id = [device for device in found if device.id.casefold() == wanted]
    by_name = [
        device for device in found if not wanted.isdecimal() and wanted in f"{device.id} {device.name}".casefold()
    ]
    if not by_id and not by_name:
        choices = ", ".join(f"{device.id} ({device.name})" for device in found)
        raise ProviderFailed(f"There is no device '{target.device}'. Choose from: {choices}.")
    return (by_id or by_name)[0]
