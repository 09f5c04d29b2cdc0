"""Turns uploaded files, or bytes from Python, into a model or real inputs on disk."""

import hashlib
import zipfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from google.protobuf.message import DecodeError

from rooflight import limits
from rooflight.errors import RooflightError
from rooflight.models.confine import base_name, safe_name, safe_relative_path
from rooflight.models.external import weights_files
from rooflight.models.skeleton import read_skeleton
from rooflight.store import cache
from rooflight.store.home import cannot_write, scratch

Files = Iterable[tuple[str, BinaryIO]]
TOKENIZER_FILE = "tokenizer.json"
_CHUNK_BYTES = 1 << 22
_SAMPLES_FOLDER = "samples"


def stage(files: Files, earlier: Path | None = None) -> Path:
    """Keeps a model with its weights files, or a zip, in the cache by content. Returns the path to open.

    `earlier` is what the previous upload returned. A model and its weights may come in either order.
    """
    files = list(files)
    kept = _completed_by([base_name(name) for name, _ in files], earlier) if earlier and earlier.exists() else []
    with scratch() as folder:
        received, key = _receive_all(files, kept, folder)
        model = _find_model(list(received))

        def build(entry: Path) -> None:
            path = received.pop(model).rename(entry / safe_name(model))
            if inputs := received.pop(bundled_inputs_path(Path(model)).name, None):
                inputs.rename(bundled_inputs_path(path))
            if tokenizer := received.pop(TOKENIZER_FILE, None):
                tokenizer.rename(entry / TOKENIZER_FILE)
            for location in _weights_locations(path) if received else ():
                if (relative := safe_relative_path(location)) and relative.name in received:
                    (entry / relative).parent.mkdir(parents=True, exist_ok=True)
                    received.pop(relative.name).rename(entry / relative)

        return cache.entry("uploads", key, build) / safe_name(model)


def stage_inputs(files: Files, earlier: Sequence[Path] = ()) -> list[Path]:
    """Keeps real inputs in the cache, with the `earlier` ones that they do not replace by name.

    Returns the files, as `RunSpec.inputs` takes them. If two .npz files hold the same array, they cannot be parts of
    one sample, so all .npz files go into a folder of samples.
    """
    kept = [file for entry in earlier if entry.exists() for file in (files_in(entry) if entry.is_dir() else [entry])]
    with scratch() as folder:
        received, key = _receive_all([(safe_name(name), stream) for name, stream in files], kept, folder)
        archives = [name for name in received if name.lower().endswith(".npz")]
        arrays = [array for name in archives for array in _arrays_in(received[name])]
        samples = archives if len(set(arrays)) < len(arrays) else []
        places = {name: Path(_SAMPLES_FOLDER if name in samples else "", name) for name in received}

        def build(entry: Path) -> None:
            for name, place in places.items():
                (entry / place).parent.mkdir(exist_ok=True)
                received[name].rename(entry / place)

        entry = cache.entry("uploads", f"inputs {key}", build)
    return sorted({entry / place.parts[0] for place in places.values()})


def bundled_inputs_path(model: Path) -> Path:
    """Returns where a model's own inputs lie if it has any, as a reproducer does."""
    return model.with_name(f"{model.stem}.inputs.npz")


def files_in(folder: Path) -> list[Path]:
    """Lists the files of an upload."""
    return sorted(file for file in folder.rglob("*") if file.is_file() and not file.name.startswith("."))


def _completed_by(names: list[str], earlier: Path) -> list[Path]:
    """Returns the files of the earlier upload if the new ones belong with them, and none if they replace them."""
    brings_model, had_model = any(map(_is_model, names)), _is_model(earlier.name)
    if brings_model or not had_model:
        return files_in(earlier.parent) if brings_model and not had_model else []
    weights = [base_name(location) for location in _weights_locations(earlier)]
    if {*weights, bundled_inputs_path(earlier).name, TOKENIZER_FILE}.intersection(names):
        return files_in(earlier.parent)
    if weights:
        raise RooflightError(
            "not-the-weights",
            "{name} is not a model, and {model} keeps its weights in '{file}'. Upload that file, or another model.",
            name=names[0],
            model=earlier.name,
            file=weights[0],
        )
    return []


def _receive_all(files: Files, kept: Sequence[Path], folder: Path) -> tuple[dict[str, Path], str]:
    """Copies the files, and those `kept` that have other names. Returns the copies by name, and a key of them all."""
    received: dict[str, Path] = {}
    digests = []

    def receive(name: str, stream: BinaryIO) -> None:
        received[name] = folder / str(len(received))
        digests.append((name, _receive(stream, received[name], name)))

    for name, stream in files:
        if (name := base_name(name)) in received:
            raise RooflightError(
                "duplicate-upload", "Two of the files are called {name}. Upload their folder as a zip.", name=name
            )
        receive(name, stream)
    for file in kept:
        if file.name not in received:
            with file.open("rb") as stream:
                receive(file.name, stream)
    return received, repr(sorted(digests))


def _arrays_in(archive: Path) -> list[str]:
    """Returns the arrays' names, or none if the file is damaged, which reading the inputs explains."""
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(archive) as opened:
        return opened.namelist()
    return []


def _is_model(name: str) -> bool:
    return name.lower().endswith((".onnx", ".zip"))


def _receive(stream: BinaryIO, path: Path, name: str) -> str:
    digest = hashlib.sha256()
    if stream.seekable():
        stream.seek(0)  # The caller may have read it already.
    try:
        with path.open("wb") as file:
            while chunk := stream.read(_CHUNK_BYTES):
                if file.tell() + len(chunk) > limits.UPLOAD_BYTES:
                    raise RooflightError(
                        "upload-too-large",
                        "{name} is over the upload limit of {limit:size}. Give its path instead.",
                        name=name,
                        limit=limits.UPLOAD_BYTES,
                    )
                digest.update(chunk)
                file.write(chunk)
    except OSError as error:
        raise cannot_write(path, error) from error
    return digest.hexdigest()


def _find_model(names: list[str]) -> str:
    models = names if len(names) == 1 else list(filter(_is_model, names))
    if not models:
        raise RooflightError(
            "no-model",
            "The upload holds no .onnx or .zip file. Upload one model, with its weights files if it has any.",
        )
    if len(models) > 1:
        raise RooflightError(
            "several-models",
            "The upload holds {count} models: {models}. Upload one model, with its weights files if it has any.",
            count=len(models),
            models=", ".join(models),
        )
    return models[0]


def _weights_locations(path: Path) -> list[str]:
    """Returns the weights files that the model names, or none if it is damaged, which `open_model` explains."""
    with suppress(DecodeError, ValueError):
        return list(weights_files(read_skeleton(path)))
    return []
