"""Turns a Python caller's arguments into a `RunSpec`. That is plain JSON, so models and arrays go into files."""

import hashlib
import io
import os
import zipfile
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
Sample: TypeAlias = Mapping[str, ArrayLike]


class FixedOptions(TypedDict, total=False):
    """The options that a sweep does not vary. `rooflight.profile` describes them."""

    shapes: Mapping[str, Sequence[int]]
    inputs: Sample | Sequence[Sample] | File | Sequence[File]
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
    elif _are_samples(fields.get("inputs")):
        fields["inputs"] = _store_samples(fields["inputs"])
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


def _store_inputs(inputs: Sample) -> list[str]:
    """Writes each array to its own file, because an input may have any name. Returns NAME=FILE for each."""
    entries = []
    for name, given in inputs.items():
        data = _as_npy(name, given)

        def write(folder: Path, data: bytes = data) -> None:
            (folder / "array.npy").write_bytes(data)

        entries.append(f"{name}={cache.entry('inputs', hashlib.sha256(data).hexdigest(), write) / 'array.npy'}")
    return entries


def _are_samples(inputs: object) -> bool:
    return isinstance(inputs, Sequence) and len(inputs) > 0 and all(isinstance(each, Mapping) for each in inputs)


def _store_samples(samples: Sequence[Sample]) -> Path:
    """Writes a folder with an .npz file for each sample, named after its index in the list."""
    digest = hashlib.sha256()
    for index, sample in enumerate(samples):
        for name, given in sample.items():
            digest.update(repr((index, name)).encode() + _as_npy(name, given))

    def write(folder: Path) -> None:
        for index, sample in enumerate(samples):
            # numpy.savez takes names as keywords, so it could not save an input that is called "file".
            with zipfile.ZipFile(folder / f"sample{index}.npz", "w") as archive:
                for name, given in sample.items():
                    archive.writestr(f"{name}.npy", _as_npy(name, given))

    return cache.entry("inputs", digest.hexdigest(), write)


def _as_npy(name: str, given: ArrayLike) -> bytes:
    buffer = io.BytesIO()
    try:
        array = np.asarray(given)
        np.save(buffer, array.astype(str) if array.dtype == object else array, allow_pickle=False)
    except (ValueError, TypeError, RuntimeError) as error:
        raise RooflightError(
            "input-not-an-array",
            "Input '{input}' cannot be read as an array ({cause}). Give a NumPy array.",
            input=name,
            cause=error,
        ) from error
    return buffer.getvalue()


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
