"""Lets several threads call one ONNX Runtime session."""

import copy
from pathlib import Path

from rooflight.backends.onnxruntime.session import OrtSession
from rooflight.execution.worker.target import Target

HOST_TARGET = Target(threads=1)


class SharedOrtSession(OrtSession):
    def for_another_caller(self) -> OrtSession:
        """The runtime's session takes calls from any thread, and `bind` replaces all else that a run uses."""
        return copy.copy(self)


def open_shared(target: Target, model: Path) -> SharedOrtSession:
    return SharedOrtSession(target, model)
