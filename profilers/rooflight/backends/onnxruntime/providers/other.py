"""Any other ONNX Runtime provider, by its own name. Its trace is not trusted for times, so its ops are replayed."""

import re

from rooflight.backends.onnxruntime.backend import BACKEND
from rooflight.backends.onnxruntime.names import NO_FALLBACK
from rooflight.backends.provider import Provider, base_target
from rooflight.errors import RooflightError
from rooflight.execution.worker.target import Target
from rooflight.records.spec import RunSpec


def by_name(name: str) -> Provider | None:
    """Returns a provider for a name that has the form of ONNX Runtime's, and None for any other."""
    if not re.fullmatch(r"\w+ExecutionProvider", name, re.ASCII):
        return None

    def target(spec: RunSpec) -> Target:
        if spec.device:
            raise RooflightError(
                "device-needs-an-option",
                "{provider} chooses its device by an option of its own, such as device_id=0 in {--option}.",
                provider=name,
            )
        return base_target(spec, name)

    return Provider(
        name,
        name,
        BACKEND,
        target,
        name,
        "host",
        no_fallback_entries={NO_FALLBACK: "1"},
        compiles=lambda target: True,
    )
