"""Caches what is slow to make and safe to lose: samples, converted models, ceilings, compiled graphs."""

import hashlib
import os
import shutil
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

import msgspec

from rooflight import limits
from rooflight.errors import RooflightError
from rooflight.store import history
from rooflight.store.home import cannot_write, home, scratch
from rooflight.store.stamp import file_stamp

T = TypeVar("T")

_COPIES = ("uploads", "unzipped")  # the kinds that hold a user's own files
_VALUE = "value.json"
_MANIFEST = ".manifest.json"
_IN_USE_S = 3600  # An entry that was used so recently may still be in use.
_CHUNK_BYTES = 1 << 20


class _Manifest(msgspec.Struct):
    checksums: dict[str, int]  # the CRC-32 of each file, by its path in the entry


def entry(kind: str, key: str, build: Callable[[Path], None]) -> Path:
    """Returns the folder that `build` filled for this key, now or earlier. A damaged one is built again."""
    if found := peek(kind, key):
        return found
    folder = _build(kind, key, build)
    _trim()
    return folder


def _build(kind: str, key: str, build: Callable[[Path], None]) -> Path:
    folder = place_of(kind, key)
    try:
        with scratch() as parent:
            draft = parent / "entry"
            draft.mkdir()
            build(draft)
            checksums = {path.relative_to(draft).as_posix(): _checksum(path) for path in _files(draft)}
            (draft / _MANIFEST).write_bytes(msgspec.json.encode(_Manifest(checksums)))
            if not _is_intact(folder):  # Another process may have built it meanwhile.
                _make_way_for(folder)
                folder.parent.mkdir(parents=True, exist_ok=True)
                draft.rename(folder)
    except OSError as error:
        if not _is_intact(folder):
            raise cannot_write(folder, error) from error
    return folder


def peek(kind: str, key: str) -> Path | None:
    """Returns the entry, if it is there and undamaged."""
    folder = place_of(kind, key)
    if not _is_intact(folder):
        return None
    with suppress(OSError):
        (folder / _MANIFEST).touch()
    return folder


def is_present(kind: str, key: str) -> bool:
    """Tells whether the entry is there, without reading it. That counts as a use, which keeps it from being dropped."""
    with suppress(OSError):
        os.utime(place_of(kind, key) / _MANIFEST)
        return True
    return False


def check_file(path: Path) -> None:
    """Refuses a file of a damaged entry. A stored run names such a file when its model was an upload or in a zip."""
    parts = path.relative_to(root()).parts if path.is_relative_to(root()) else ()
    if len(parts) > 2 and _is_damaged(root().joinpath(*parts[:2])):
        raise RooflightError(
            "cached-copy-damaged",
            "Rooflight's cached copy of {name} is damaged, and your own file is not at fault. "
            "Profile or upload the original again, which makes a new copy.",
            name=path.name,
        )


def load(kind: str, key: str, value_type: type[T]) -> T | None:
    """Returns the value that `save` kept for this key, if it is still there and readable."""
    if folder := peek(kind, key):
        with suppress(OSError, ValueError):
            return msgspec.json.decode((folder / _VALUE).read_bytes(), type=value_type)
    return None


def save(kind: str, key: str, value: T) -> T:
    """Keeps a small value, in place of any earlier one, and returns it."""

    def write(folder: Path) -> None:
        (folder / _VALUE).write_bytes(msgspec.json.encode(value))

    forget(kind, key)
    _build(kind, key, write)  # Trimming looks at every entry, which a sweep would do once for each of its cells.
    return value


def forget(kind: str, key: str) -> None:
    shutil.rmtree(place_of(kind, key), ignore_errors=True)


def size_bytes() -> int:
    return _size(root())


def saved_at(kind: str, key: str) -> float | None:
    """Returns when `save` kept a value for this key, in seconds since the epoch, or None if there is none."""
    folder = peek(kind, key)
    return (folder / _VALUE).stat().st_mtime if folder else None


def clear() -> None:
    """Removes everything but the uploads that stored runs need."""
    if needed := _needed_by_runs():
        for folder in set(root().glob("*/*")) - needed:
            shutil.rmtree(folder, ignore_errors=True)
    else:
        shutil.rmtree(root(), ignore_errors=True)


def root() -> Path:
    return home() / "cache"


def place_of(kind: str, key: str) -> Path:
    return root() / kind / hashlib.sha256(key.encode(errors="replace")).hexdigest()[:20]


def _files(folder: Path) -> list[Path]:
    return [path for path in folder.rglob("*") if path.is_file() and path.name != _MANIFEST]


def _read_manifest(folder: Path) -> _Manifest | None:
    try:
        return msgspec.json.decode((folder / _MANIFEST).read_bytes(), type=_Manifest)
    except (OSError, ValueError):
        return None


def _is_intact(folder: Path) -> bool:
    return _read_manifest(folder) is not None and not _is_damaged(folder)


def _is_damaged(folder: Path) -> bool:
    """Tells whether a file differs from its checksum. An entry of an earlier release has none to differ from."""
    checksums = manifest.checksums if (manifest := _read_manifest(folder)) else {}
    try:
        return any(_checksum(folder / name) != checksum for name, checksum in checksums.items())
    except OSError:
        return True


def _checksum(path: Path) -> int:
    return _checksum_of_version(path, file_stamp(path))


@lru_cache(maxsize=limits.ZIP_MEMBERS)
def _checksum_of_version(path: Path, stamp: str) -> int:
    """Reads each version of a file once in a process, as the workbench asks for its model on every click."""
    checksum = 0
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            checksum = zlib.crc32(chunk, checksum)
    return checksum


def _make_way_for(folder: Path) -> None:
    """Removes a damaged entry, and any file that stands where one of its folders should."""
    for path in (root(), folder.parent, folder):
        if path.is_file():
            path.unlink()
    shutil.rmtree(folder, ignore_errors=True)


def _size(folder: Path) -> int:
    return sum(path.stat().st_size for path in _files(folder))


def _needed_by_runs() -> set[Path]:
    """Returns the copies of a user's files that a stored run names. Nothing can make them again."""
    copies = {folder for kind in _COPIES for folder in root().glob(f"{kind}/*")}
    named: list[str] = []
    for stored in history.entries() if copies else ():
        with suppress(RooflightError):
            spec = history.get(stored.id).spec
            named += [spec.model, *spec.inputs]
    return {folder for folder in copies if any(str(folder) in path for path in named)}


def _trim() -> None:
    """Drops the least recently used entries until the cache is under its cap."""
    with suppress(OSError):  # another process may be trimming too
        excess = size_bytes() - limits.CACHE_BYTES
        needed = _needed_by_runs() if excess > 0 else set()
        for used, folder in sorted((path.stat().st_mtime, path.parent) for path in root().glob(f"*/*/{_MANIFEST}")):
            if excess <= 0 or time.time() - used < _IN_USE_S:
                return
            if folder not in needed:
                excess -= _size(folder)
                shutil.rmtree(folder, ignore_errors=True)
