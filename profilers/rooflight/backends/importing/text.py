"""Reads a trace's text, however it was compressed or encoded."""

import gzip
import io
import zipfile
import zlib
from pathlib import Path
from typing import IO

import charset_normalizer

from rooflight import limits
from rooflight.errors import RooflightError

_CHUNK_BYTES = 1 << 20
# A trace is nearly all ASCII, which fits any legacy encoding, so the choice is limited to Unicode and to what
# Western and Chinese editions of Windows write.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be", "cp1252", "gb18030"]


def read_text(path: Path) -> str:
    try:
        _check_size(path.stat().st_size, path.name)
        data = path.read_bytes()
        if data.startswith(b"\x1f\x8b"):
            data = _decompress(gzip.GzipFile(fileobj=io.BytesIO(data)), path.name)
        elif data.startswith(b"PK\x03\x04"):
            data = _unzip(data, path.name)
    except (gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise RooflightError(
            "trace-archive-damaged",
            "{file} is a damaged archive ({cause}). Copy it again.",
            file=path.name,
            cause=error,
        ) from error
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise RooflightError(
            "trace-unreadable", "Could not read {path}: {cause}. Give the path of a trace file.", path=path, cause=cause
        ) from error
    matches = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS)
    # With only a few non-ASCII names, a legacy encoding may score better, but those names are never UTF-8 by chance.
    text = min(matches, key=lambda match: "utf_8" not in match.could_be_from_charset, default=None)
    if text is None:
        raise RooflightError(
            "trace-not-text",
            "{file} is not a trace: it is not text, or it ends in the middle of a character. "
            "Import the JSON or CSV file that the profiler wrote.",
            file=path.name,
        )
    return str(text).rstrip("\0\x1a")  # some programs pad a file, or end it with Ctrl-Z


def _check_size(size: int, name: str) -> None:
    if size > limits.TRACE_BYTES:
        raise RooflightError(
            "trace-too-large",
            "{file} is over the limit of {limit_bytes:size}. Record fewer runs.",
            file=name,
            limit_bytes=limits.TRACE_BYTES,
        )


def _decompress(stream: IO[bytes] | gzip.GzipFile, name: str) -> bytes:
    """Reads a compressed stream up to the size limit. A truncated stream gives the bytes that it has."""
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
            raise RooflightError(
                "trace-is-workbook", "{file} is a spreadsheet workbook. Save it as CSV, and import that.", file=name
            )
        if len(members) != 1:
            raise RooflightError(
                "trace-archive-not-one-file",
                "{file} holds {count} files. Unpack it, and import the trace in it.",
                file=name,
                count=len(members),
            )
        return _decompress(archive.open(members[0]), name)
