"""Finds the one model in a path, a folder or a zip, and a name to show for it."""

import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path, PurePosixPath

from rooflight import limits
from rooflight.errors import RooflightError, suggest
from rooflight.models import identify
from rooflight.models.zips import unzip_to_cache
from rooflight.store import cache
from rooflight.store.paths import user_path
from rooflight_samples import SAMPLES

_GENERIC_FILE = re.compile(r"(model|encoder|decoder|inference|end2end|best|net)([._-].*)?\.onnx", re.IGNORECASE)
_GENERIC_FOLDER = re.compile(r"onnx|models?|snapshots|[0-9a-f]{40}")


def locate(source: str) -> tuple[Path, str]:
    """Returns the model's file and its display name."""
    path = user_path(source)
    if not source or not path.exists():
        raise _not_found_error(source, path)
    if path.is_dir():
        files = [each.relative_to(path).as_posix() for each in islice(_files(path), limits.ZIP_MEMBERS)]
        path /= _only_model(files, f"The folder {path.name}")
    if not path.is_file():
        raise RooflightError(
            "not-a-file", "{path} is a broken link, a device or a pipe. Give an ordinary .onnx file.", path=path
        )
    cache.check_file(path)
    if identify.is_zip(path):
        return _unzip_model(path)
    return path, _display_name(path)


def _not_found_error(source: str, path: Path) -> RooflightError:
    if re.match(r"\w+://", source):
        return RooflightError(
            "model-is-url",
            "{url} is an address, and Rooflight fetches nothing. Download it, and give its path.",
            url=source,
        )
    if source in SAMPLES:
        return RooflightError("no-such-model", "There is no file {path}. Did you mean 'sample:{path}'?", path=source)
    if path.is_symlink():
        return RooflightError(
            "broken-link",
            "{path} is a link to {target}, which does not exist. Download the model again.",
            path=path,
            target=path.readlink(),
        )
    beside = sorted(each.name for each in path.parent.glob("*.onnx")) if source else []
    advice = suggest(path.name, beside) if beside else "Give a model's path, or a sample from `rooflight samples`."
    return RooflightError(
        "no-such-model", "There is no file or folder '{path}': it does not exist. {advice}", path=source, advice=advice
    )


def _files(folder: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(parent, name) for name in sorted(files))


def _only_model(files: list[str], container: str) -> str:
    # macOS adds a "._" twin of each file to a zip.
    models = [name for name in files if name.lower().endswith(".onnx") and not PurePosixPath(name).name.startswith(".")]
    if len(models) == 1:
        return models[0]
    if models:
        listed = ", ".join(models[:8]) + (", ..." if len(models) > 8 else "")
        raise RooflightError(
            "several-models",
            "{container} holds {count} models: {models}. Give one of them.",
            container=container,
            count=len(models),
            models=listed,
        )
    if known := identify.kind_by_names(files):
        file, kind = known
        raise RooflightError(
            "no-model", "{container} holds no .onnx file. Its {file} {kind}", container=container, file=file, kind=kind
        )
    raise RooflightError(
        "no-model",
        "{container} holds no .onnx file. Give a model, or a folder or zip that holds one.",
        container=container,
    )


def _unzip_model(path: Path) -> tuple[Path, str]:
    def choose(names: list[str]) -> str:
        has_model = any(name.lower().endswith(".onnx") for name in names)
        if not has_model and (known := identify.kind_by_names(names)):
            raise identify.wrong_kind_error(path.name, known[1])
        return _only_model(names, path.name)

    folder, model = unzip_to_cache(path, choose)
    return folder / model, f"{path.stem}/{PurePosixPath(model).name}"


def _display_name(path: Path) -> str:
    """Returns the file's name, with its folder's before it if it is a generic one such as model.onnx."""
    if not _GENERIC_FILE.fullmatch(path.name) or path.is_relative_to(cache.root()):
        return path.name
    folder = next((each.name for each in path.parents if not _GENERIC_FOLDER.fullmatch(each.name)), "")
    if folder.startswith("models--"):  # Hugging Face's cache
        folder = folder.split("--")[-1]
    return f"{folder}/{path.name}" if folder.strip(".") else path.name
