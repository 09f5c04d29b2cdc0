"""Turns uploaded files, or bytes from Python, into a model on disk."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from google.protobuf.message import DecodeError

from rooflight import limits, units
from rooflight.errors import RooflightError
from rooflight.models.confine import base_name, inside, safe_name
from rooflight.models.external import weights_files
from rooflight.models.inline import inline_functions
from rooflight.models.skeleton import read_skeleton
from rooflight.store import cache
from rooflight.store.home import cannot_write, scratch

_CHUNK_BYTES = 1 << 22


def stage(files: Iterable[tuple[str, BinaryIO]]) -> Path:
    """Keeps a model with its weights files, or a zip, in the cache by content. Gives the path to open."""
    with scratch() as folder:
        received: dict[str, Path] = {}
        digests = []
        for name, stream in files:
            if (name := base_name(name)) in received:
                raise RooflightError(f"Two of the files are called {name}. Upload the model's folder as a zip.")
            received[name] = folder / str(len(received))
            digests.append((name, _receive(stream, received[name], name)))
        model = _the_model(list(received))

        def build(entry: Path) -> None:
            path = received.pop(model).rename(entry / safe_name(model))
            for location in _locations(path) if received else ():
                if (relative := inside(location)) and relative.name in received:
                    (entry / relative).parent.mkdir(parents=True, exist_ok=True)
                    received.pop(relative.name).rename(entry / relative)

        return cache.entry("uploads", repr(sorted(digests)), build) / safe_name(model)


def _receive(stream: BinaryIO, path: Path, name: str) -> str:
    digest = hashlib.sha256()
    if stream.seekable():
        stream.seek(0)  # a page is drawn many times from one upload
    try:
        with path.open("wb") as file:
            while chunk := stream.read(_CHUNK_BYTES):
                if file.tell() + len(chunk) > limits.UPLOAD_BYTES:
                    raise RooflightError(
                        f"{name} is over the upload limit of {units.size(limits.UPLOAD_BYTES)}. Give its path instead."
                    )
                digest.update(chunk)
                file.write(chunk)
    except OSError as error:
        raise cannot_write(path, error) from error
    return digest.hexdigest()


def _the_model(names: list[str]) -> str:
    models = names if len(names) == 1 else [name for name in names if name.lower().endswith((".onnx", ".zip"))]
    if len(models) != 1:
        found = f"{len(models)} models: {', '.join(models)}" if models else "no .onnx or .zip file"
        raise RooflightError(f"The upload holds {found}. Upload one model, with its weights files if it has any.")
    return models[0]


def _locations(path: Path) -> list[str]:
    """Whatever is wrong with the file is explained when it is opened."""
    with suppress(DecodeError, ValueError):
        model = read_skeleton(path)
        inline_functions(model)
        return list(weights_files(model))
    return []
