"""Unpacks a user's zip into the cache, within limits and never outside its folder."""

import lzma
import shutil
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from rooflight import limits
from rooflight.errors import RooflightError
from rooflight.models.confine import safe_relative_path
from rooflight.store import cache

T = TypeVar("T")
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, ValueError)


def unzip_to_cache(path: Path, choose: Callable[[list[str]], T]) -> tuple[Path, T]:
    """Returns the unpacked folder, and what `choose` made of the members' names. It may refuse them by raising."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = _members(archive, path.name)
            chosen = choose(list(members))
            key = repr([(name, member.file_size, member.CRC) for name, member in members.items()])
            return cache.entry("unzipped", key, lambda into: _unpack(archive, members, into)), chosen
    except _ZIP_ERRORS as error:
        raise RooflightError(
            "damaged-zip",
            "{name} is a damaged or encrypted zip ({cause}). Unpack it yourself, or download it again.",
            name=path.name,
            cause=error,
        ) from error


def _members(archive: zipfile.ZipFile, name: str) -> dict[str, zipfile.ZipInfo]:
    files = [member for member in archive.infolist() if not member.filename.endswith(("/", "\\"))]
    total = sum(member.file_size for member in files)  # zipfile never yields more than a member declares
    if len(files) > limits.ZIP_MEMBERS or total > limits.UNZIPPED_BYTES:
        raise RooflightError(
            "zip-too-large",
            "{name} unpacks to {files:count} files of {bytes:size}, and the limit is {max_files:count} "
            "files and {max_bytes:size}. Unpack it yourself, and give the folder.",
            name=name,
            files=len(files),
            bytes=total,
            max_files=limits.ZIP_MEMBERS,
            max_bytes=limits.UNZIPPED_BYTES,
        )
    if escaping := next((member for member in files if not safe_relative_path(member.filename)), None):
        raise RooflightError(
            "zip-member-outside-folder",
            "{name} has a member, '{member}', that leads outside its folder. Zip the folder again.",
            name=name,
            member=escaping.filename,
        )
    return {str(safe_relative_path(member.filename)): member for member in files}


def _unpack(archive: zipfile.ZipFile, members: dict[str, zipfile.ZipInfo], folder: Path) -> None:
    """Writes every member as a plain file, so that none can be a link that leads outside."""
    for name, member in members.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with archive.open(member) as source, (folder / name).open("wb") as target:
            shutil.copyfileobj(source, target)
