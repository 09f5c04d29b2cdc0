"""What Rooflight knows of a provider."""

import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from rooflight.records.kernel import Timing
from rooflight.records.spec import RunSpec
from rooflight.worker.target import Target


@dataclass(frozen=True)
class Provider:
    name: str  # as in --provider
    title: str
    configure: Callable[[RunSpec], Target]
    ort_name: str | None = None  # as ONNX Runtime's traces spell it
    timing: Timing = "kernel"  # what its own trace measures
    max_opset: int | None = None  # the newest that it has kernels for


def base_target(spec: RunSpec, name: str, runtime: str = "onnxruntime", **defaults: str) -> Target:
    """A target with the request's common settings. The user's options go over `defaults`."""
    python = spec.python and os.path.abspath(shutil.which(spec.python) or Path(spec.python).expanduser())  # noqa: PTH100
    libraries = tuple(str(Path(library).expanduser().absolute()) for library in spec.custom_ops)
    return Target(runtime, name, {**defaults, **spec.options}, {}, spec.threads, spec.optimization, libraries, python)
