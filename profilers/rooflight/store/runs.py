"""The run file: gzipped JSON with a format version. docs/run-format.md describes it."""

import gzip
import io
import zlib
from contextlib import suppress
from pathlib import Path

import msgspec

from rooflight import limits
from rooflight.errors import RooflightError
from rooflight.records.run import Run
from rooflight.store.migrations import MIGRATIONS
from rooflight.store.writer import Destination

FORMAT = 2
SUFFIX = ".rooflight"
_GZIP, _BOM = b"\x1f\x8b", b"\xef\xbb\xbf"


class _Envelope(msgspec.Struct):
    rooflight_format: int
    run: msgspec.Raw  # left unread until the version is known


def encode(run: Run) -> bytes:
    envelope = _Envelope(FORMAT, msgspec.Raw(msgspec.json.encode(run)))
    return gzip.compress(msgspec.json.encode(envelope), compresslevel=1, mtime=0)


def decode(data: bytes, name: str) -> Run:
    """`name` is what to call the file in an error."""
    try:
        envelope = msgspec.json.decode(_unzip(data, name).removeprefix(_BOM), type=_Envelope)
    except (ValueError, RecursionError) as error:
        raise RooflightError(
            "not-a-run",
            "{name} is not a Rooflight run, or is damaged ({cause}). Runs are written by `rooflight profile --save`; "
            "a runtime's own trace opens with `rooflight import`.",
            name=name,
            cause=error,
        ) from error
    if envelope.rooflight_format > FORMAT:
        raise RooflightError(
            "run-format-too-new",
            "{name} is in run format {found}, which is newer than this Rooflight reads ({newest}). "
            "Upgrade Rooflight to open it.",
            name=name,
            found=envelope.rooflight_format,
            newest=FORMAT,
        )
    try:
        if envelope.rooflight_format == FORMAT:
            return msgspec.json.decode(envelope.run, type=Run)
        run = msgspec.json.decode(envelope.run)
        for version in range(envelope.rooflight_format, FORMAT):
            MIGRATIONS[version](run)
        return msgspec.convert(run, Run)
    except (ValueError, RecursionError, LookupError, TypeError, AttributeError) as error:
        raise _damaged(name, error) from error


def save(run: Run, path: Path) -> None:
    Destination(path).write(encode(run))


def load(path: Path) -> Run:
    try:
        if path.stat().st_size > limits.RUN_BYTES:
            raise _too_large(path.name)
        return decode(path.read_bytes(), path.name)
    except OSError as error:
        raise RooflightError(
            "cannot-read", "Could not read {path}: {cause}. Check the path.", path=path, cause=error.strerror
        ) from error


def looks_like_run(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return path.suffix == SUFFIX or file.read(4).startswith((_GZIP, b"{", _BOM))
    return False


def _unzip(data: bytes, name: str) -> bytes:
    if not data.startswith(_GZIP):
        return data
    try:
        text = gzip.GzipFile(fileobj=io.BytesIO(data)).read(limits.RUN_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise _damaged(name, error) from error
    if len(text) > limits.RUN_BYTES:
        raise _too_large(name)
    return text


def _damaged(name: str, error: Exception) -> RooflightError:
    template = "{name} is damaged ({cause}). Copy it again from where it was saved, or profile again."
    return RooflightError("run-damaged", template, name=name, cause=error)


def _too_large(name: str) -> RooflightError:
    template = "{name} is over the {limit} MiB limit for a run. Check that it is one."
    return RooflightError("run-too-large", template, name=name, limit=limits.RUN_BYTES >> 20)
