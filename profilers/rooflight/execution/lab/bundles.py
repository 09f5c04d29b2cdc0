"""Files that belong together, named by their content: how a sender lists them, and how a member keeps them."""

import hashlib
import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec

from rooflight.errors import RooflightError
from rooflight.execution.lab import turns
from rooflight.records.base import Record
from rooflight.store import cache
from rooflight.store.home import cannot_write
from rooflight.store.stamp import file_stamp

_KIND = "lab-files"
_FILES, _INDEX = "files", "digests.json"
_LARGE_BYTES = 32 << 20


class Bundle(Record, frozen=True):
    """A model with its weights, a folder of samples, or a single file."""

    folder: str  # on the sender
    digests: dict[str, str]  # the SHA-256 of each file, by its path in the folder

    @property
    def key(self) -> str:
        return hashlib.sha256(msgspec.json.encode(self.digests, order="sorted")).hexdigest()


def bundle_of(folder: Path, names: Iterable[str]) -> Bundle:
    try:
        return Bundle(str(folder), {name: _remembered_digest(folder / name) for name in names})
    except OSError as error:
        raise unreadable(error) from error


def unreadable(error: OSError) -> RooflightError:
    template = "Could not read {path}: {cause}. Check the path."
    return RooflightError("cannot-read", template, path=error.filename, cause=error.strerror)


def find_lacking(bundles: Sequence[Bundle]) -> set[str] | None:
    """Returns the digests that this machine needs to make the bundles, or None if it has made them all.

    It reads no large file, as a measurement may be running.
    """
    absent = [bundle for bundle in bundles if not cache.is_present(_KIND, bundle.key)]
    if not absent:
        return None
    return {digest for bundle in absent for digest in bundle.digests.values()} - _files_by_digest().keys()


def write_piece(token: str, digest: str, offset: int, piece: bytes) -> None:
    """Pieces may come in any order."""
    path = turns.folder_of(token) / digest
    try:
        path.touch()
        with path.open("rb+") as file:
            file.seek(offset)
            file.write(piece)
    except OSError as error:
        raise cannot_write(path, error) from error


def keep(token: str, bundles: Sequence[Bundle]) -> None:
    """Makes the bundles from the files that arrived, and from copies of those that other bundles hold."""
    for bundle in bundles:
        cache.entry(_KIND, bundle.key, partial(_fill, bundle, turns.folder_of(token)))


def folder_of(key: str) -> Path:
    """Returns this machine's copy of a bundle's folder."""
    if entry := cache.peek(_KIND, key):
        return entry / _FILES
    cache.forget(_KIND, key)
    raise RooflightError(
        "lab-copy-damaged", "Its copy of the files was damaged or removed. Repeat the request, which sends them anew."
    )


def place_of(key: str) -> Path:
    """Returns where that copy belongs, without looking at it."""
    return cache.place_of(_KIND, key) / _FILES


def _fill(bundle: Bundle, arrived: Path, entry: Path) -> None:
    known = _files_by_digest()
    for name, digest in bundle.digests.items():
        target = entry / _FILES / name
        target.parent.mkdir(parents=True, exist_ok=True)
        if (arrived / digest).exists():
            (arrived / digest).rename(target)
        elif digest in known:
            shutil.copyfile(known[digest], target)  # ONNX refuses weights that are links.
        if not target.exists() or _digest(target) != digest:
            raise RooflightError(
                "lab-file-changed",
                "{name} did not arrive as it was read. If it changed meanwhile, repeat the request. If not, run "
                "`rooflight cache --clear` on the member.",
                name=name,
            )
        known[digest] = target
    (entry / _INDEX).write_bytes(msgspec.json.encode(bundle.digests))


def _files_by_digest() -> dict[str, Path]:
    found: dict[str, Path] = {}
    for index in (cache.root() / _KIND).glob(f"*/{_INDEX}"):
        with suppress(OSError, ValueError):
            digests = msgspec.json.decode(index.read_bytes(), type=dict[str, str])
            found |= {digest: index.with_name(_FILES) / name for name, digest in digests.items()}
    return found


def _remembered_digest(path: Path) -> str:
    """A large file is hashed once for each of its versions."""
    if path.stat().st_size < _LARGE_BYTES:
        return _digest(path)
    version = f"{path} {file_stamp(path)}"
    if (digest := cache.load("digests", version, str)) is None:
        digest = _digest(path)
        with suppress(RooflightError):  # On a full disk, the next request only takes longer.
            cache.save("digests", version, digest)
    return digest


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
