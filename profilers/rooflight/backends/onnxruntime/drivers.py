"""Asks NVIDIA's and Huawei's libraries about their devices, which ONNX Runtime knows only by number."""

import ctypes
import sys
from dataclasses import dataclass

from rooflight.execution.worker.task import Job, Task

_CAPABILITY_ATTRIBUTES = (75, 76)  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR and _MINOR
_NAME_BYTES = 256


@dataclass(frozen=True)
class CudaDevice:
    name: str
    capability: int  # 75 stands for 7.5


@dataclass(frozen=True)
class CudaDriver:
    cuda_major: int  # the newest CUDA that it runs
    devices: list[CudaDevice]  # by `device_id`


@dataclass(frozen=True)
class ReadCudaDriver(Task[CudaDriver | None]):
    def run(self, job: Job) -> CudaDriver | None:
        return cuda_driver()


def cuda_driver() -> CudaDriver | None:
    """Returns None where NVIDIA's driver is not installed. Each of its functions returns 0 on success."""
    version, count = ctypes.c_int(), ctypes.c_int()
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None
    if driver.cuDriverGetVersion(ctypes.byref(version)):
        return None
    has_devices = not driver.cuInit(0) and not driver.cuDeviceGetCount(ctypes.byref(count))
    devices = [_cuda_device(driver, number) for number in range(count.value if has_devices else 0)]
    return CudaDriver(version.value // 1000, devices)


def _cuda_device(driver: ctypes.CDLL, number: int) -> CudaDevice:
    handle, major, minor = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    name = ctypes.create_string_buffer(_NAME_BYTES)
    driver.cuDeviceGet(ctypes.byref(handle), number)
    driver.cuDeviceGetName(name, _NAME_BYTES, handle)
    for value, attribute in zip((major, minor), _CAPABILITY_ATTRIBUTES, strict=True):
        driver.cuDeviceGetAttribute(ctypes.byref(value), attribute, handle)
    return CudaDevice(name.value.decode(errors="replace"), 10 * major.value + minor.value)


def cuda_names() -> list[str]:
    driver = cuda_driver()
    return [device.name for device in driver.devices] if driver else []


def ascend_names() -> list[str]:
    """AscendCL has one name for a machine's chips. Ask only after a session has started, which initialises it."""
    try:
        library = ctypes.CDLL("libascendcl.so")
    except OSError:
        return []
    count = ctypes.c_uint32()
    library.aclrtGetSocName.restype = ctypes.c_char_p
    name = library.aclrtGetSocName()
    if not name or library.aclrtGetDeviceCount(ctypes.byref(count)):
        return []
    return [name.decode(errors="replace")] * count.value
