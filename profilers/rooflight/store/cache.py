"""Things that are slow to make and safe to lose: samples, converted models, ceilings, compiled graphs."""

import hashlib
import json
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from rooflight import limits
from rooflight.store.home import cannot_write, home, scratch

T = TypeVar("T")

_VALUE = "value.json"
_MANIFEST = ".manifest.json"
_IN_USE_S = 3600  # an entry that was used so recently may be in use still


def entry(kind: str, key: str, build: Callable[[Path], None]) -> Path:
    """The folder that `build` filled for this key, now or earlier. One that has been damaged is built again."""
    if found := peek(kind, key):
        return found
    folder = _folder(kind, key)
    try:
        with scratch() as parent:
            draft = parent / "entry"
            draft.mkdir()
            build(draft)
            (draft / _MANIFEST).write_text(json.dumps(_stamps(draft)), encoding="utf-8")
            if not _is_whole(folder):  # or else another process was quicker
                shutil.rmtree(folder, ignore_errors=True)
                folder.parent.mkdir(parents=True, exist_ok=True)
                draft.rename(folder)
    except OSError as error:
        if not _is_whole(folder):
            raise cannot_write(folder, error) from error
    _trim()
    return folder


def peek(kind: str, key: str) -> Path | None:
    """The entry, if it is there and whole."""
    folder = _folder(kind, key)
    if not _is_whole(folder):
        return None
    with suppress(OSError):
        (folder / _MANIFEST).touch()
    return folder


def load(kind: str, key: str, value_type: type[T]) -> T | None:
    """Gives the value that `save` kept for this key, if it is still there and readable."""
    if folder := peek(kind, key):
        with suppress(OSError, ValueError):
            return msgspec.json.decode((folder / _VALUE).read_bytes(), type=value_type)
    return None


def save(kind: str, key: str, value: T) -> T:
    """Keeps a small value, in place of any earlier one, and gives it back."""

    def write(folder: Path) -> None:
        (folder / _VALUE).write_bytes(msgspec.json.encode(value))

    forget(kind, key)
    entry(kind, key, write)
    return value


def forget(kind: str, key: str) -> None:
    shutil.rmtree(_folder(kind, key), ignore_errors=True)


def size_bytes() -> int:
    return _size(root())


def clear() -> None:
    shutil.rmtree(root(), ignore_errors=True)


def root() -> Path:
    return home() / "cache"


def _folder(kind: str, key: str) -> Path:
    return root() / kind / hashlib.sha256(key.encode(errors="replace")).hexdigest()[:20]


def _stamps(folder: Path) -> dict[str, list[int]]:
    stats = {path: path.stat() for path in folder.rglob("*") if path.is_file() and path.name != _MANIFEST}
    return {path.relative_to(folder).as_posix(): [stat.st_size, stat.st_mtime_ns] for path, stat in stats.items()}


def _is_whole(folder: Path) -> bool:
    try:
        return bool(dict(json.loads((folder / _MANIFEST).read_bytes())).items() <= _stamps(folder).items())
    except (OSError, ValueError, TypeError):
        return False


def _size(folder: Path) -> int:
    return sum(size for size, _ in _stamps(folder).values())


def _trim() -> None:
    """Drops the least recently used entries until the cache is under its cap."""
    with suppress(OSError):  # another process may be trimming too
        excess = size_bytes() - limits.CACHE_BYTES
        for used, folder in sorted((path.stat().st_mtime, path.parent) for path in root().glob(f"*/*/{_MANIFEST}")):
            if excess <= 0 or time.time() - used < _IN_USE_S:
                return
            excess -= _size(folder)
            shutil.rmtree(folder, ignore_errors=True)
