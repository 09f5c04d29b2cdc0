"""Reads what a runtime has printed in this worker. Some providers report a failure only there, and carry on."""

import re
from pathlib import Path

from rooflight.errors import RooflightError
from rooflight.execution.worker.task import LOG, ProviderFailed, job_file

_ERROR = re.compile(r"\[E:onnxruntime[^\]]*\] ([^\n\x1b]+)")
_NPU_FALLBACK = "Falling back to OV CPU for execution"
# The session then lists the provider, and gives every node to the CPU.
_TOOK_NO_NODES = re.compile(r"(?:QNN SetupBackend failed|OrtEp::GetCapability\(\) for \w+ failed)[^\n\x1b]*")

_checked_chars: dict[Path, int] = {}  # by log, so that one fallback is refused once


def last_error() -> str | None:
    """Returns the last logged error, which is the only place where a provider says why it did not start."""
    errors: list[str] = _ERROR.findall(_read())
    return errors[-1] if errors else None


def refuse_fallback() -> None:
    """Raises if, since the last call, a provider has left its work to the CPU."""
    text, log = _read(), job_file(LOG)
    unchecked = text[_checked_chars.get(log, 0) :]
    _checked_chars[log] = len(text)
    if _NPU_FALLBACK in unchecked:
        raise RooflightError(
            "npu-fell-back",
            "The model did not compile for the NPU, and OpenVINO's execution provider went on with the CPU. Set "
            "{--provider} to openvino for the compiler's reason, or choose another {--device} or {--dtype}.",
        )
    if found := _TOOK_NO_NODES.search(unchecked):
        raise ProviderFailed(found[0])


def _read() -> str:
    try:  # On Windows, ONNX Runtime logs in UTF-16.
        return job_file(LOG).read_text(encoding="utf-8", errors="replace").replace("\0", "")
    except OSError:
        return ""
