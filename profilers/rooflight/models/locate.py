"""Finds the one model in a path, a folder or a zip, and a name to show for it."""

import lzma
import os
import re
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path, PurePosixPath

from rooflight import limits, units
from rooflight.errors import RooflightError, suggest
from rooflight.models import identify
from rooflight.models.confine import inside
from rooflight.store import cache
from rooflight_samples import SAMPLES

_GENERIC_FILE = re.compile(r"(model|encoder|decoder|inference|end2end|best|net)([._-].*)?\.onnx", re.IGNORECASE)
_GENERIC_FOLDER = re.compile(r"onnx|models?|snapshots|[0-9a-f]{40}")
_ZIP_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, ValueError)


def locate(source: str) -> tuple[Path, str]:
    path = Path(os.path.expanduser(source)).absolute()  # noqa: PTH111 (Path's raises on an unknown user)
    if not source or not path.exists():
        raise _absent(source, path)
    if path.is_dir():
        files = [each.relative_to(path).as_posix() for each in islice(_files(path), limits.ZIP_MEMBERS)]
        path /= _only_model(files, f"The folder {path.name}")
    if not path.is_file():
        raise RooflightError(f"{path} is a broken link, a device or a pipe. Give an ordinary .onnx file.")
    if identify.is_zip(path):
        return _unzipped(path)
    return path, _display_name(path)


def _absent(source: str, path: Path) -> RooflightError:
    if re.match(r"\w+://", source):
        return RooflightError(f"{source} is an address, and Rooflight fetches nothing. Download it, and give its path.")
    if source in SAMPLES:
        return RooflightError(f"There is no file {source}. Did you mean 'sample:{source}'?")
    if path.is_symlink():
        return RooflightError(f"{path} is a link to {path.readlink()}, which does not exist. Download the model again.")
    beside = sorted(each.name for each in path.parent.glob("*.onnx")) if source else []
    advice = suggest(path.name, beside) if beside else "Give a model's path, or a sample from `rooflight samples`."
    return RooflightError(f"There is no file or folder '{source}': it does not exist. {advice}")


def _files(folder: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(parent, name) for name in sorted(files))


def _only_model(files: list[str], holder: str) -> str:
    # macOS adds a "._" twin of each file to a zip.
    models = [name for name in files if name.lower().endswith(".onnx") and not PurePosixPath(name).name.startswith(".")]
    if len(models) == 1:
        return models[0]
    if models:
        listed = ", ".join(models[:8]) + (", ..." if len(models) > 8 else "")
        raise RooflightError(f"{holder} holds {len(models)} models: {listed}. Give one of them.")
    if known := identify.by_names(files):
        raise RooflightError(f"{holder} holds no .onnx file. Its {known[0]} {known[1]}")
    raise RooflightError(f"{holder} holds no .onnx file. Give a model, or a folder or zip that holds one.")


def _unzipped(path: Path) -> tuple[Path, str]:
    stat = path.stat()
    try:
        with zipfile.ZipFile(path) as archive:
            members = _members(archive, path.name)
            if not any(name.lower().endswith(".onnx") for name in members) and (known := identify.by_names(members)):
                raise RooflightError(f"{path.name} {known[1]}")
            model = _only_model(list(members), path.name)
            key = f"{path.resolve()} {stat.st_size} {stat.st_mtime_ns}"
            folder = cache.entry("unzipped", key, lambda into: _unpack(archive, members, into))
    except _ZIP_DAMAGE as error:
        raise RooflightError(
            f"{path.name} is a damaged or encrypted zip ({error}). Unpack it yourself, or download it again."
        ) from error
    return folder / model, f"{path.stem}/{PurePosixPath(model).name}"


def _members(archive: zipfile.ZipFile, name: str) -> dict[str, zipfile.ZipInfo]:
    files = [member for member in archive.infolist() if not member.filename.endswith(("/", "\\"))]
    total = sum(member.file_size for member in files)  # zipfile never yields more than a member declares
    if len(files) > limits.ZIP_MEMBERS or total > limits.UNZIPPED_BYTES:
        raise RooflightError(
            f"{name} unpacks to {len(files):,} files of {units.size(total)}, and the limit is {limits.ZIP_MEMBERS:,} "
            f"files and {units.size(limits.UNZIPPED_BYTES)}. Unpack it yourself, and give the model's path."
        )
    if escaping := next((member for member in files if not inside(member.filename)), None):
        raise RooflightError(
            f"{name} has a member, '{escaping.filename}', that leads outside its folder. Zip the model's folder again."
        )
    return {str(inside(member.filename)): member for member in files}


def _unpack(archive: zipfile.ZipFile, members: dict[str, zipfile.ZipInfo], folder: Path) -> None:
    """Every member becomes a plain file, so none can be a link that leads outside."""
    for name, member in members.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with archive.open(member) as source, (folder / name).open("wb") as target:
            shutil.copyfileobj(source, target)


def _display_name(path: Path) -> str:
    """Half the world's models are called model.onnx, so those take their folder's name too."""
    if not _GENERIC_FILE.fullmatch(path.name) or path.is_relative_to(cache.root()):
        return path.name
    folder = next((each.name for each in path.parents if not _GENERIC_FOLDER.fullmatch(each.name)), "")
    if folder.startswith("models--"):  # Hugging Face's cache
        folder = folder.split("--")[-1]
    return f"{folder}/{path.name}" if folder.strip(".") else path.name
