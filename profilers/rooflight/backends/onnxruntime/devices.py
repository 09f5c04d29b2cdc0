"""Starts an ONNX Runtime provider on the right device, and refuses a silent fallback to the CPU."""

import ctypes
import importlib
import importlib.util
import os
import re
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import onnxruntime as ort

from rooflight.backends.caveats import SOFTWARE, WINE
from rooflight.backends.onnxruntime.names import CPU, NO_FALLBACK, OPENVINO_EP
from rooflight.execution.worker.session import SessionInfo
from rooflight.execution.worker.target import Target
from rooflight.execution.worker.task import LOG, TRIVIAL_MODEL, ProviderAbsent, ProviderFailed, job_file

_PLUGINS: set[str] = set()  # the providers that this process has registered
_LOGGED_ERROR = re.compile(r"\[E:onnxruntime[^\]]*\] ([^\n\x1b]+)")


class _Device(NamedTuple):
    id: str
    name: str
    handle: Any


def create(target: Target, model: Path | bytes, options: Any) -> Any:
    """Returns a session. If it fails, the error says whether the provider could not start or the model not load."""
    try:
        return _create(target, model, options)
    except (ProviderAbsent, ProviderFailed):
        raise
    except Exception as error:
        if target.name != CPU and not _starts(target):
            raise ProviderFailed(_logged_error() or str(error)) from error
        raise


def describe(target: Target) -> SessionInfo:
    device = _chosen_device(target)
    software = _is_software(target)
    under_wine = sys.platform == "win32" and hasattr(ctypes.CDLL("ntdll"), "wine_get_version")
    plugin = (
        f", plug-in {device.handle.ep_metadata.get('version', '')}".rstrip() if device and _is_plugin(target) else ""
    )
    number = target.options.get("device_id")
    name = device.name if device else f"{target.memory} device {number}" if number else None
    return SessionInfo(
        runtime=f"ONNX Runtime {ort.__version__}{plugin}",
        device=SOFTWARE if software else None if target.on_cpu else name or target.device or target.name,
        threads=target.threads,
        caveats=tuple(caveat for caveat, holds in ((SOFTWARE, software), (WINE, under_wine)) if holds),
    )


def list_devices(target: Target) -> list[tuple[str, str]]:
    """Gives each device's id, as in --device, and its name."""
    if target.name == OPENVINO_EP and not _is_plugin(target):
        return [(each, each) for each in ort.capi._pybind_state.get_available_openvino_device_ids()]
    return [(device.id, SOFTWARE if _is_software(target) else device.name) for device in _devices(target)]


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
    source = model if isinstance(model, bytes) else str(model)
    session = ort.InferenceSession(source, options, providers, enable_fallback=False)
    if target.name not in session.get_providers():  # The runtime has silently fallen back to the CPU.
        raise ProviderFailed(_logged_error() or "The runtime gave no reason.")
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
    elif name == "CUDAExecutionProvider" and hasattr(ort, "preload_dlls"):
        ort.preload_dlls()  # from NVIDIA's wheels, which are not on the library path
    elif name == OPENVINO_EP and sys.platform == "win32":
        with suppress(ImportError, SystemExit):  # the user may have put their own on the path
            importlib.import_module("onnxruntime.tools.add_openvino_win_libs").add_openvino_libs_to_path()


def _is_software(target: Target) -> bool:
    """Tells whether WebGPU, which does not name its adapter, has a software one. DirectML refuses those itself."""
    if target.memory != "webgpu":
        return False
    drivers = os.environ.get("VK_DRIVER_FILES") or os.environ.get("VK_ICD_FILENAMES", "")
    forced = all("lvp" in driver or "swiftshader" in driver for driver in drivers.split(os.pathsep))
    return forced or not any(each.device.type.name == "GPU" for each in _listed())


def _listed() -> list[Any]:
    return list(ort.get_ep_devices()) if hasattr(ort, "get_ep_devices") else []


def _devices(target: Target) -> list[_Device]:
    """Lists the devices to choose from, the fastest first, because DirectML's adapter 0 is often integrated."""
    if target.memory != "dml" and not _is_plugin(target):
        return []
    listed = [each for each in _listed() if each.ep_name == target.name]
    found = []
    for index, each in enumerate(listed):
        key = each.ep_metadata.get("ov_device") or each.ep_options.get("device_id") or str(index)
        name = each.device.metadata.get("Description") or f"{each.device.vendor} {each.device.type.name}"
        found.append(_Device(key, name.strip(), each))
    return sorted(found, key=lambda device: int(device.handle.device.metadata.get("DxgiHighPerformanceIndex", 1 << 30)))


def _chosen_device(target: Target) -> _Device | None:
    found, wanted = _devices(target), (target.device or "").casefold()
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


def _logged_error() -> str | None:
    """Returns the last logged error, which is the only place where a provider says why it did not start."""
    with suppress(OSError, IndexError):
        return str(
            _LOGGED_ERROR.findall(job_file(LOG).read_text(encoding="utf-8", errors="replace").replace("\0", ""))[-1]
        )
    return None
