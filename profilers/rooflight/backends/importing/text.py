"""Reads a trace's text, however it was compressed or encoded."""

import gzip
import io
import zipfile
import zlib
from pathlib import Path
from typing import IO

from rooflight import limits, units
from rooflight.errors import RooflightError

_CHUNK_BYTES = 1 << 20
_MARKS = {b"\xff\xfe\0\0": "utf-32", b"\0\0\xfe\xff": "utf-32", b"\xff\xfe": "utf-16", b"\xfe\xff": "utf-16"}


def read_text(path: Path) -> str:
    try:
        _check_size(path.stat().st_size, path.name)
        data = path.read_bytes()
        if data.startswith(b"\x1f\x8b"):
            data = _inflate(gzip.GzipFile(fileobj=io.BytesIO(data)), path.name)
        elif data.startswith(b"PK\x03\x04"):
            data = _unzip(data, path.name)
    except (gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise RooflightError(f"{path.name} is a damaged archive ({error}). Copy it again.") from error
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise RooflightError(f"Could not read {path}: {cause}. Give the path of a trace file.") from error
    return _decode(data).rstrip("\0\x1a")


def _check_size(size: int, name: str) -> None:
    if size > limits.TRACE_BYTES:
        raise RooflightError(f"{name} is over the limit of {units.size(limits.TRACE_BYTES)}. Record fewer runs.")


def _inflate(stream: IO[bytes] | gzip.GzipFile, name: str) -> bytes:
    """A stream that was cut short gives what it has."""
    data = bytearray()
    try:
        while chunk := stream.read1(_CHUNK_BYTES):  # type: ignore[union-attr]
            data += chunk
            _check_size(len(data), f"{name}, unzipped,")
    except EOFError:
        pass
    return bytes(data)


def _unzip(data: bytes, name: str) -> bytes:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = [each for each in archive.namelist() if not each.endswith("/") and not each.startswith("__MACOSX")]
        if {"[Content_Types].xml", "mimetype"} & set(members):
            raise RooflightError(f"{name} is a spreadsheet's own file. Save it as CSV, and import that.")
        if len(members) != 1:
            raise RooflightError(f"{name} holds {len(members)} files. Unpack it, and import the trace in it.")
        return _inflate(archive.open(members[0]), name)


def _decode(data: bytes) -> str:
    encoding = next((name for mark, name in _MARKS.items() if data.startswith(mark)), None)
    if not encoding and data[:200].count(0) > len(data[:200]) // 3:  # UTF-16 without its mark
        encoding = "utf-16-le" if data[1:2] == b"\0" else "utf-16-be"
    try:
        return data.decode(encoding or "utf-8-sig", "replace" if encoding else "strict")
    except UnicodeDecodeError as error:
        cut_short = error.end >= len(error.object) - 3
        return data.decode("utf-8-sig" if cut_short else "cp1252", "replace")  # or else saved by Windows
