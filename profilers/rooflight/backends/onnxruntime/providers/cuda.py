"""NVIDIA's CUDA. The published wheel's trace times launches; a build with CUPTI adds device times."""

from dataclasses import replace

from rooflight.backends.onnxruntime.backend import BACKEND
from rooflight.backends.onnxruntime.drivers import ReadCudaDriver
from rooflight.backends.onnxruntime.names import CUDA, NO_FALLBACK
from rooflight.backends.provider import Provider, base_target, device_number
from rooflight.errors import RooflightError
from rooflight.execution.executor import Executor
from rooflight.execution.worker.target import Target
from rooflight.records.spec import RunSpec

_CUDA_13, _CUDA_12, _PRE_TURING = "onnxruntime-gpu", "cuda12", "cuda12-pre-turing"
_TURING = 75  # CUDA 13 and cuDNN 9.11 dropped the compute capabilities below it
_LAST_FOR_CUDA_12 = "onnxruntime-gpu[cuda,cudnn]>=1.24,<1.27"
WHEELS: dict[str, tuple[str, ...]] = {
    _CUDA_13: ("onnxruntime-gpu[cuda,cudnn]>=1.27,<2",),
    _CUDA_12: (_LAST_FOR_CUDA_12,),
    _PRE_TURING: (_LAST_FOR_CUDA_12, "nvidia-cudnn-cu12<9.11"),
}


def _target(spec: RunSpec) -> Target:
    # By default, it multiplies fp32 matrices in TF32, whose mantissa has 10 bits.
    return replace(base_target(spec, CUDA, device_id=device_number(spec), use_tf32="0"), memory="cuda")


def choose_wheel(executor: Executor) -> str:
    """Chooses the newest CUDA that the driver and every GPU can run. With no driver yet, that is the newest."""
    driver = executor.run(ReadCudaDriver()).result
    if driver is None:
        return _CUDA_13
    if driver.cuda_major < 12:
        raise RooflightError(
            "driver-too-old",
            "NVIDIA's driver here runs CUDA {cuda} at most, and the wheels need 12 or 13. Update it to 525 or later.",
            cuda=driver.cuda_major,
        )
    if any(device.capability < _TURING for device in driver.devices):
        return _PRE_TURING
    return _CUDA_12 if driver.cuda_major == 12 else _CUDA_13


PROVIDER = Provider(
    "cuda",
    "NVIDIA CUDA",
    BACKEND,
    _target,
    CUDA,
    "host",
    runs_onnxruntime_fusions=True,
    needs="an NVIDIA GPU and driver 525 or later; the wheel is chosen for the driver that is there at installation",
    systems=("linux", "win32"),
    no_fallback_entries={NO_FALLBACK: "1"},
    wheels=WHEELS,
    choose_wheel=choose_wheel,
    dtype_notes={
        "int8": "CUDA has no int8 kernels for this form: it dequantizes, and computes in floats. Use fp16 or int4.",
        "int8-dynamic": "CUDA has no kernels for dynamic int8, so these products run on the CPU. Use fp16 or int4.",
    },
)
