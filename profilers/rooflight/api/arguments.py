"""Turns a Python caller's arguments into a `RunSpec`. That is plain JSON, so models and arrays go into files."""

import hashlib
import io
import os
import zipfile
from collections.abc import Callable, Mapping, Sequence, Set
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from rooflight.api.files import File
from rooflight.api.parsing import parse_shape
from rooflight.coercion import as_dict, as_items, as_list, as_path, as_value, invalid_argument
from rooflight.errors import RooflightError, suggest
from rooflight.measure.accuracy.results import Metric, MetricFunction
from rooflight.records.spec import Optimization, Phase, RunSpec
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
    metric: Metric
    device: str
    options: Mapping[str, object]
    optimization: Optimization
    python: File
    custom_ops: File | Sequence[File]
    on: str | Sequence[str]
    runs: int
    interval_ms: float
    timeout_s: float
    memory_limit_gb: float
    dram_gbps: float
    gflops: float


class SizedOptions(FixedOptions, total=False):
    """The options that a throughput search does not vary."""

    dims: Mapping[str, int]
    tokens: int


class Options(SizedOptions, total=False):
    """All the options for measuring."""

    threads: int


def make_spec(model: Model, options: Mapping[str, Any]) -> RunSpec:
    """Checks the options' names and types, and returns the request. An option that is None takes its default."""
    if unknown := [name for name in options if name not in _CONVERTERS]:
        raise RooflightError(
            "no-such-option",
            "There is no option '{name}'. {suggestion}",
            name=unknown[0],
            suggestion=suggest(unknown[0], _CONVERTERS),
        )
    fields = {name: _CONVERTERS[name](name, value) for name, value in options.items() if value is not None}
    return RunSpec(model_source(model), **fields)


def split_metric(options: Mapping[str, Any]) -> tuple[Mapping[str, Any], MetricFunction | None]:
    """Takes a metric that is a function out of the options, as a request can hold only a metric's name."""
    metric = options.get("metric")
    return ({**options, "metric": None}, metric) if callable(metric) else (options, None)


def model_source(model: Model) -> str:
    """Returns the model's path or sample name. A model in memory is first written into the cache."""
    if isinstance(model, str | os.PathLike):
        return as_path("model", model)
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
    return [
        f"{name}={as_path('inputs', given) if isinstance(given, os.PathLike) else _store_array(name, given)}"
        for name, given in inputs.items()
    ]


def _store_array(name: str, given: ArrayLike) -> Path:
    data = _as_npy(name, given)

    def write(folder: Path) -> None:
        (folder / "array.npy").write_bytes(data)

    return cache.entry("inputs", hashlib.sha256(data).hexdigest(), write) / "array.npy"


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


def _as_inputs(name: str, value: Any) -> tuple[str, ...]:
    if isinstance(value, Mapping):
        return tuple(_store_inputs(as_dict(name, value)))
    if isinstance(value, np.ndarray):  # It is for a model with one input.
        return (str(_store_array(name, value)),)
    items = as_items(value)
    if items and all(isinstance(item, Mapping) for item in items):
        return (str(_store_samples([as_dict(name, item) for item in items])),)
    if not all(isinstance(item, str | os.PathLike) for item in items):
        raise invalid_argument(name, value, "a dict of arrays by input name, a list of such dicts, or files")
    return _as_paths(name, items)


def _as_paths(name: str, value: object) -> tuple[str, ...]:
    return tuple(as_path(name, item) for item in as_items(value))


def _as_dims(name: str, value: object) -> dict[str, int]:
    return {key: as_value(f"{name}[{key!r}]", size, int) for key, size in as_dict(name, value).items()}


def _as_shapes(name: str, value: object) -> dict[str, tuple[int, ...]]:
    shapes = {}
    for key, shape in as_dict(name, value).items():
        label = f"{name}[{key!r}]"
        if shape is None or isinstance(shape, Set):
            raise invalid_argument(label, shape, "a tuple of sizes")
        shapes[key] = parse_shape(shape, label) if isinstance(shape, str) else tuple(as_list(label, shape, int))
    return shapes


def _as_provider_options(name: str, value: object) -> dict[str, str]:
    return {key: str(setting) for key, setting in as_dict(name, value).items() if setting is not None}


def _as_members(name: str, value: object) -> str | None:
    return ",".join(as_list(name, value, str)) or None


def _as_device(name: str, value: object) -> str:
    """An adapter may be given by its number."""
    return str(value if isinstance(value, str) else as_value(name, value, int))


# For each field of `RunSpec`, the function that converts an argument. Their values are checked before measuring.
_CONVERTERS: dict[str, Callable[[str, Any], Any]] = {
    **dict.fromkeys(("provider", "dtype", "phase", "metric", "optimization"), partial(as_value, kind=str)),
    **dict.fromkeys(("tokens", "seed", "threads", "runs"), partial(as_value, kind=int)),
    **dict.fromkeys(("interval_ms", "timeout_s", "memory_limit_gb"), partial(as_value, kind=float)),
    **dict.fromkeys(("dram_gbps", "gflops"), partial(as_value, kind=float)),
    "on": _as_members,
    "share_kv": partial(as_value, kind=bool),
    "dims": _as_dims,
    "shapes": _as_shapes,
    "inputs": _as_inputs,
    "device": _as_device,
    "options": _as_provider_options,
    "python": as_path,
    "custom_ops": _as_paths,
}
