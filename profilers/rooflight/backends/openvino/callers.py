"""Lets several threads call one model that OpenVINO compiled. Its streams run their requests side by side."""

import copy
from pathlib import Path

from rooflight.backends.openvino.session import OpenVinoSession
from rooflight.execution.worker.target import Target

HOST_TARGET = Target("openvino", "CPU", threads=1)


class SharedOpenVinoSession(OpenVinoSession):
    def for_another_caller(self) -> OpenVinoSession:
        other = copy.copy(self)
        other._request = self._compiled.create_infer_request()
        return other


def open_shared(target: Target, model: Path) -> SharedOpenVinoSession:
    return SharedOpenVinoSession(target, model)
