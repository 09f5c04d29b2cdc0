"""Any other ONNX Runtime provider, by its own name. Nothing is assumed of it, so its ops are replayed."""

import re

from rooflight.backends.provider import UNTRIED, Provider, base_target
from rooflight.errors import RooflightError
from rooflight.execution.worker.target import Target
from rooflight.records.spec import RunSpec


def by_name(name: str) -> Provider | None:
    """None unless the name has the form of ONNX Runtime's."""
    if not re.fullmatch(r"\w+ExecutionProvider", name, re.ASCII):
        return None

    def target(spec: RunSpec) -> Target:
        if spec.device:
            raise RooflightError(f"{name} chooses its device by an option of its own, such as --option device_id=0.")
        return base_target(spec, name)

    return Provider(name, name, target, name, "host", compiles=lambda target: True, caveats=lambda target: (UNTRIED,))
