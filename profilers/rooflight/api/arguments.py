"""Turns a Python caller's arguments into a `RunSpec`. That is plain JSON, so models and arrays go into files."""

import hashlib
import io
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from rooflight.api.files import File
from rooflight.errors import RooflightError, suggest
from rooflight.records.spec import MetricName, Optimization, Phase, RunSpec
from rooflight.store import cache

if TYPE_CHECKING:
    import onnx

Model: TypeAlias = "File | bytes | onnx.ModelProto"


class FixedOptions(TypedDict, total=False):
    """The options that a sweep does not vary. `rooflight.profile` describes them."""

    shapes: Mapping[str, Sequence[int]]
    inputs: Mapping[str, ArrayLike] | File | Sequence[File]
    phase: Phase
    share_kv: bool
    seed: int
    metric: MetricName
    device: str
    options: Mapping[str, object]
    optimization: Optimization
    python: File
    custom_ops: File | Sequence[File]
    runs: int
    timeout_s: float
    memory_limit_gb: float
    dram_gbps: float
    gflops: float


class Options(FixedOptions, total=False):
    """All the options for measuring."""

    dims: Mapping[str, int]
    tokens: int
    threads: int


def make_spec(model: Model, options: Mapping[str, Any]) -> RunSpec:
    """Checks the options' names and types, and returns the request. An option that is None takes its default."""
    fields = {name: value for name, value in options.items() if value is not None}
    if unknown := [name for name in fields if name not in RunSpec.__struct_fields__]:
        suggestion = suggest(unknown[0], RunSpec.__struct_fields__)
        raise RooflightError(
            "no-such-option", "There is no option '{name}'. {suggestion}", name=unknown[0], suggestion=suggestion
        )
    if isinstance(fields.get("inputs"), Mapping):
        fields["inputs"] = _store_inputs(fields["inputs"])
    for name in ("inputs", "custom_ops"):
        if isinstance(fields.get(name), str | os.PathLike):
            fields[name] = [fields[name]]
    if isinstance(fields.get("options"), Mapping):
        fields["options"] = {key: str(value) for key, value in fields["options"].items()}
    try:
        return msgspec.convert(
            msgspec.to_builtins({**fields, "model": model_source(model)}, enc_hook=_to_json_value), RunSpec
        )
    except (msgspec.ValidationError, TypeError) as error:
        raise RooflightError(
            "invalid-option", "An option is not valid: {cause}. help(rooflight.profile) lists them.", cause=error
        ) from None


def model_source(model: Model) -> str:
    """Returns the model's path or sample name. A model in memory is first written into the cache."""
    if isinstance(model, str | os.PathLike):
        return os.fspath(model)
    from rooflight.api.models import store_uploaded_model  # Only this case needs ONNX.

    if not isinstance(model, bytes | bytearray) and not hasattr(model, "SerializeToString"):
        raise RooflightError(
            "not-a-model",
            "A model is a path, bytes or an onnx.ModelProto, and this is a {type}.",
            type=type(model).__name__,
        )
    try:
        data = model if isinstance(model, bytes | bytearray) else model.SerializeToString()
    except Exception as error:
        raise RooflightError(
            "model-not-serialisable",
            "The model cannot be serialised ({cause}). Past 2 GB, save it with external data and give its path.",
            cause=error,
        ) from error
    return store_uploaded_model([("model.onnx", io.BytesIO(data))])


def _store_inputs(inputs: Mapping[str, ArrayLike]) -> list[str]:
    """Writes each array to its own file, because an input may have any name. Returns NAME=FILE for each."""
    entries = []
    for name, given in inputs.items():
        array = np.asarray(given)
        buffer = io.BytesIO()
        np.save(buffer, array.astype(str) if array.dtype == object else array, allow_pickle=False)

        def write(folder: Path, buffer: io.BytesIO = buffer) -> None:
            (folder / "array.npy").write_bytes(buffer.getbuffer())

        folder = cache.entry("inputs", hashlib.sha256(buffer.getbuffer()).hexdigest(), write)
        entries.append(f"{name}={folder / 'array.npy'}")
    return entries


def _to_json_value(value: object) -> object:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, range):
        return list(value)
    raise TypeError(f"a {type(value).__name__} is not expected here")
