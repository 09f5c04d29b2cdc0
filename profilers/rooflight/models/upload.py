"""Turns uploaded files, or bytes from Python, into a model on disk."""

import hashlib
from collections.abc import Iterable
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

_CHUNK_BYTES = 1 << 22


def stage(files: Iterable[tuple[str, BinaryIO]]) -> Path:
    """Keeps a model with its weights files, or a zip, in the cache by content. Returns the path to open."""
    with scratch() as folder:
        received: dict[str, Path] = {}
        digests = []
        for name, stream in files:
            if (name := base_name(name)) in received:
                raise RooflightError(
                    "duplicate-upload",
                    "Two of the files are called {name}. Upload the model's folder as a zip.",
                    name=name,
                )
            received[name] = folder / str(len(received))
            digests.append((name, _receive(stream, received[name], name)))
        model = _find_model(list(received))

        def build(entry: Path) -> None:
            path = received.pop(model).rename(entry / safe_name(model))
            for location in _weights_locations(path) if received else ():
                if (relative := safe_relative_path(location)) and relative.name in received:
                    (entry / relative).parent.mkdir(parents=True, exist_ok=True)
                    received.pop(relative.name).rename(entry / relative)

        return cache.entry("uploads", repr(sorted(digests)), build) / safe_name(model)


def _receive(stream: BinaryIO, path: Path, name: str) -> str:
    digest = hashlib.sha256()
    if stream.seekable():
        stream.seek(0)  # The workbench passes the same stream each time that it draws a page.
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
    models = names if len(names) == 1 else [name for name in names if name.lower().endswith((".onnx", ".zip"))]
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
