"""Says what a file really is, when it is not an ONNX model."""

import re
import zipfile
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from rooflight.errors import RooflightError

_EXPORT = "Export it to ONNX first"
_PYTORCH = f"is a PyTorch checkpoint, not an ONNX model. {_EXPORT}, with torch.onnx.export."
_KERAS = f"is a Keras or HDF5 file, not an ONNX model. {_EXPORT}, with tf2onnx or Keras's model.export."
_TENSORFLOW = f"is a TensorFlow model, not an ONNX model. {_EXPORT}, with tf2onnx."
_SAFETENSORS = f"is a safetensors file, which holds weights but no graph. {_EXPORT}, with Optimum or torch.onnx.export."
_GGUF = "is a GGUF model, for llama.cpp. Export the original checkpoint to ONNX, with ONNX Runtime GenAI's builder."
_ORT = "is in ONNX Runtime's .ort format, which has lost the original graph. Give the .onnx file that it was made from."
_NUMPY = "holds NumPy arrays, not a model. Give the .onnx file, and pass this one with --inputs."
_WEIGHTS = "looks like a model's weights, without its graph. Give the .onnx file that lies beside it."

_BY_START = (
    (rb"\Z", "is empty (0 bytes), as a failed download or export leaves it. Download or export it again."),
    (rb"version https://git-lfs", "is a Git LFS pointer, not the file itself. Run `git lfs pull` in its repository."),
    (
        rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|head|body)",
        "is a web page, not a model. Download it again through the page's raw or download link.",
    ),
    (rb"\s*<\?xml.*<net\b", "is an OpenVINO IR model. Give the .onnx file that it was converted from."),
    (rb"GGUF", _GGUF),
    (rb"....ORTM", _ORT),
    (rb"....TFL3", f"is a TensorFlow Lite model, not an ONNX model. {_EXPORT}, with tf2onnx."),
    (rb"\x89HDF", _KERAS),
    (rb"\x93NUMPY", _NUMPY),
    (rb"....\0\0\0\0\{", _SAFETENSORS),
    (rb"\x80\x02\x8a\x0a\x6c\xfc", _PYTORCH),
    (rb"\x80[\x02-\x05]", f"is a Python pickle, which is never loaded, as it can run code. {_EXPORT}."),
    (
        rb"\x1f\x8b|BZh|\xfd7zXZ|7z\xbc\xaf|Rar!|\x28\xb5\x2f\xfd|.{257}ustar",
        "is an archive of a kind other than zip. Unpack it, and give the .onnx file in it.",
    ),
    (rb"PK\x03\x04", "is a truncated or damaged zip. Download it again."),
    (
        rb"(\xef\xbb\xbf)?\s*[\[{]\s*[\"{\]}]",
        "is JSON, not a model. If it is a profile, open it with `rooflight import`.",
    ),
    (rb"[\t\n\r -~]+\Z", "is text, not a model. Give a binary .onnx file, as onnx.save writes it."),
)
_BY_NAME = (
    (r"data\.pkl|.*\.(pt|pth|ckpt|pt2)|pytorch_model.*\.bin", _PYTORCH),
    (r".*\.(h5|keras)", _KERAS),
    (r"saved_model\.pb", _TENSORFLOW),
    (r".*\.safetensors", _SAFETENSORS),
    (r".*\.gguf", _GGUF),
    (r".*\.ort", _ORT),
    (r".*\.np[yz]", _NUMPY),
    (r".*\.mlmodel", "is a Core ML model, not an ONNX model. Export the original model to ONNX."),
    (r".*\.(engine|plan|trt|om)", "is a model compiled for one device. Give the .onnx file that it was built from."),
    (r".*[._]data", _WEIGHTS),
)
_HEAD_BYTES = 512


def head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)


def is_zip(path: Path) -> bool:
    return head(path).startswith(b"PK") and zipfile.is_zipfile(path)


def by_content(path: Path) -> str | None:
    """The rest of a sentence that starts with the file's name, and the next step."""
    start = head(path)
    return next((verdict for pattern, verdict in _BY_START if re.match(pattern, start, re.DOTALL)), None)


def by_names(names: Iterable[str]) -> tuple[str, str] | None:
    """The most telling of these file names, and what it tells."""
    files = [PurePosixPath(name).name for name in names]
    found = ((file, verdict) for pattern, verdict in _BY_NAME for file in files if re.fullmatch(pattern, file.lower()))
    return next(found, None)


def not_a_model(path: Path, name: str, cut_short: bool) -> RooflightError:
    verdict = by_content(path) or (by_names([path.name]) or ("", ""))[1]
    if not verdict and head(path).startswith(b"\x08"):  # every exporter writes the IR version first
        state = f"truncated: it ends after {path.stat().st_size:,} bytes, in mid-model" if cut_short else ""
        verdict = f"is {state or 'damaged, or is a protobuf message other than a model'}. Download or export it again."
    return RooflightError(
        f"{name} {verdict or 'is not an ONNX model, nor any format that we know. Give an .onnx file.'}"
    )
