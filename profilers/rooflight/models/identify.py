"""Says what a file really is, when it is not an ONNX model.

A file's *kind* is a diagnostic whose text follows the file's name, and ends with the next step.
"""

import re
import zipfile
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from rooflight.errors import RooflightError
from rooflight.records.diagnostics import Diagnostic, diagnostic

HEAD_BYTES = 512


def _other_format(name: str, exporter: str) -> Diagnostic:
    template = "is {format}, not an ONNX model. Export it to ONNX first, with {exporter}."
    return diagnostic("other-model-format", template, format=name, exporter=exporter)


_PYTORCH = _other_format("a PyTorch checkpoint", "torch.onnx.export")
_KERAS = _other_format("a Keras or HDF5 file", "tf2onnx or Keras's model.export")
_TENSORFLOW = _other_format("a TensorFlow model", "tf2onnx")
_TENSORFLOW_LITE = _other_format("a TensorFlow Lite model", "tf2onnx")
_SAFETENSORS = diagnostic(
    "safetensors-file",
    "is a safetensors file, which holds weights but no graph. "
    "Export it to ONNX first, with Optimum or torch.onnx.export.",
)
_GGUF = diagnostic(
    "gguf-file",
    "is a GGUF model, for llama.cpp. Export the original checkpoint to ONNX, with ONNX Runtime GenAI's builder.",
)
_ORT = diagnostic(
    "ort-file",
    "is in ONNX Runtime's .ort format, which has lost the original graph. Give the .onnx file that it was made from.",
)
_OPENVINO = diagnostic("openvino-ir", "is an OpenVINO IR model. Give the .onnx file that it was converted from.")
_CORE_ML = diagnostic("core-ml-model", "is a Core ML model, not an ONNX model. Export the original model to ONNX.")
_COMPILED = diagnostic(
    "compiled-model", "is a model compiled for one device. Give the .onnx file that it was built from."
)
_NUMPY = diagnostic(
    "numpy-file", "holds NumPy arrays, not a model. Give the .onnx file, and pass this one with {--inputs}."
)
_WEIGHTS = diagnostic(
    "weights-file", "looks like a model's weights, without its graph. Give the .onnx file that lies beside it."
)
_EMPTY = diagnostic(
    "empty-file", "is empty (0 bytes), as a failed download or export leaves it. Download or export it again."
)
_LFS_POINTER = diagnostic(
    "lfs-pointer", "is a Git LFS pointer, not the file itself. Run `git lfs pull` in its repository."
)
_WEB_PAGE = diagnostic(
    "web-page", "is a web page, not a model. Download it again through the page's raw or download link."
)
_PICKLE = diagnostic(
    "pickle-file", "is a Python pickle, which is never loaded, as it can run code. Export it to ONNX first."
)
_ARCHIVE = diagnostic(
    "other-archive", "is an archive of a kind other than zip. Unpack it, and give the .onnx file in it."
)
_DAMAGED_ZIP = diagnostic("damaged-zip", "is a truncated or damaged zip. Download it again.")
_JSON = diagnostic("json-file", "is JSON, not a model. If it is a profile, open it with `rooflight import`.")
_TEXT = diagnostic("text-file", "is text, not a model. Give a binary .onnx file, as onnx.save writes it.")
_DAMAGED = diagnostic(
    "damaged-model", "is damaged, or is a protobuf message other than a model. Download or export it again."
)
_UNKNOWN = diagnostic("not-a-model", "is not an ONNX model, nor any format that we know. Give an .onnx file.")

_KINDS_BY_FIRST_BYTES = (
    (rb"\Z", _EMPTY),
    (rb"version https://git-lfs", _LFS_POINTER),
    (rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|head|body)", _WEB_PAGE),
    (rb"\s*<\?xml.*<net\b", _OPENVINO),
    (rb"GGUF", _GGUF),
    (rb"....ORTM", _ORT),
    (rb"....TFL3", _TENSORFLOW_LITE),
    (rb"\x89HDF", _KERAS),
    (rb"\x93NUMPY", _NUMPY),
    (rb"....\0\0\0\0\{", _SAFETENSORS),
    (rb"\x80\x02\x8a\x0a\x6c\xfc", _PYTORCH),
    (rb"\x80[\x02-\x05]", _PICKLE),
    (rb"\x1f\x8b|BZh|\xfd7zXZ|7z\xbc\xaf|Rar!|\x28\xb5\x2f\xfd|.{257}ustar", _ARCHIVE),
    (rb"PK\x03\x04", _DAMAGED_ZIP),
    (rb"(\xef\xbb\xbf)?\s*[\[{]\s*[\"{\]}]", _JSON),
    (rb"[\t\n\r -~]+\Z", _TEXT),
)
_KINDS_BY_NAME = (
    (r"data\.pkl|.*\.(pt|pth|ckpt|pt2)|pytorch_model.*\.bin", _PYTORCH),
    (r".*\.(h5|keras)", _KERAS),
    (r"saved_model\.pb", _TENSORFLOW),
    (r".*\.safetensors", _SAFETENSORS),
    (r".*\.gguf", _GGUF),
    (r".*\.ort", _ORT),
    (r".*\.np[yz]", _NUMPY),
    (r".*\.mlmodel", _CORE_ML),
    (r".*\.(engine|plan|trt|om)", _COMPILED),
    (r".*[._]data", _WEIGHTS),
)


def head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(HEAD_BYTES)


def is_zip(path: Path) -> bool:
    return head(path).startswith(b"PK") and zipfile.is_zipfile(path)


def kind_by_content(path: Path) -> Diagnostic | None:
    start = head(path)
    return next((kind for pattern, kind in _KINDS_BY_FIRST_BYTES if re.match(pattern, start, re.DOTALL)), None)


def kind_by_names(names: Iterable[str]) -> tuple[str, Diagnostic] | None:
    """Returns the file name that says the most about the format, and that file's kind."""
    files = [PurePosixPath(name).name for name in names]
    for pattern, kind in _KINDS_BY_NAME:
        for file in files:
            if re.fullmatch(pattern, file.lower()):
                return file, kind
    return None


def wrong_kind_error(name: str, kind: Diagnostic) -> RooflightError:
    return RooflightError(kind.code, "{name} {kind}", name=name, kind=kind)


def not_a_model_error(path: Path, name: str, truncated: bool) -> RooflightError:
    return wrong_kind_error(name, _kind(path, truncated))


def _kind(path: Path, truncated: bool) -> Diagnostic:
    if kind := kind_by_content(path):
        return kind
    if known := kind_by_names([path.name]):
        return known[1]
    if not head(path).startswith(b"\x08"):  # Every exporter writes the IR version first.
        return _UNKNOWN
    if not truncated:
        return _DAMAGED
    return diagnostic(
        "truncated-model",
        "is truncated: it ends after {bytes:count} bytes, in the middle of the model. Download or export it again.",
        bytes=path.stat().st_size,
    )
