"""Turns a Python caller's arguments into a `RunSpec`, which is plain JSON: what is in memory goes to a file."""

import hashlib
import io
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from rooflight.errors import RooflightError, suggest
from rooflight.records.spec import Optimization, Phase, RunSpec
from rooflight.store import cache

if TYPE_CHECKING:
    import onnx

File: TypeAlias = str | os.PathLike[str]
Model: TypeAlias = "File | bytes | onnx.ModelProto"


class FixedOptions(TypedDict, total=False):
    """Those that a sweep does not vary. Each is the command line's option of that name."""

    shapes: Mapping[str, Sequence[int]]
    inputs: Mapping[str, ArrayLike] | File | Sequence[File]
    phase: Phase
    share_kv: bool
    seed: int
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
    dims: Mapping[str, int]
    tokens: int
    threads: int


def make_spec(model: Model, options: Mapping[str, Any]) -> RunSpec:
    fields = {name: value for name, value in options.items() if value is not None}
    for name in fields.keys() - RunSpec.__struct_fields__:
        raise RooflightError(f"There is no option '{name}'. {suggest(name, RunSpec.__struct_fields__)}")
    if isinstance(fields.get("inputs"), Mapping):
        fields["inputs"] = _stored_inputs(fields["inputs"])
    for name in ("inputs", "custom_ops"):
        if isinstance(fields.get(name), str | os.PathLike):
            fields[name] = [fields[name]]
    if isinstance(fields.get("options"), Mapping):
        fields["options"] = {key: str(value) for key, value in fields["options"].items()}
    try:
        return msgspec.convert(msgspec.to_builtins({**fields, "model": source_of(model)}, enc_hook=_plain), RunSpec)
    except (msgspec.ValidationError, TypeError) as error:
        raise RooflightError(f"An option is not valid: {error}. help(rooflight.profile) lists them.") from None


def source_of(model: Model) -> str:
    """What `open_model` takes."""
    if isinstance(model, str | os.PathLike):
        return os.fspath(model)
    from rooflight.models.upload import stage

    if not isinstance(model, bytes | bytearray) and not hasattr(model, "SerializeToString"):
        raise RooflightError(f"A model is a path, bytes or an onnx.ModelProto, and this is a {type(model).__name__}.")
    try:
        data = model if isinstance(model, bytes | bytearray) else model.SerializeToString()
    except Exception as error:
        raise RooflightError(
            f"The model cannot be serialised ({error}). Past 2 GB, save it with external data and give its path."
        ) from error
    return str(stage([("model.onnx", io.BytesIO(data))]))


def _stored_inputs(inputs: Mapping[str, ArrayLike]) -> list[str]:
    """One file for each array, since an input may have any name."""
    entries = []
    for name, given in inputs.items():
        array = np.asarray(given)
        buffer = io.BytesIO()
        np.save(buffer, array.astype(str) if array.dtype == object else array, allow_pickle=False)

        def write(folder: Path, buffer: io.BytesIO = buffer) -> None:
            (folder / "array.npy").write_bytes(buffer.getbuffer())

        entries.append(
            f"{name}={cache.entry('inputs', hashlib.sha256(buffer.getbuffer()).hexdigest(), write) / 'array.npy'}"
        )
    return entries


def _plain(value: object) -> object:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping | range):
        return dict(value) if isinstance(value, Mapping) else list(value)
    raise TypeError(f"a {type(value).__name__} is not expected here")
