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
from rooflight.store.writer import Destination

FORMAT = 1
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
            f"{name} is not a Rooflight run, or is damaged ({error}). Runs are written by `rooflight profile --save`; "
            "a runtime's own trace opens with `rooflight import`."
        ) from error
    if envelope.rooflight_format > FORMAT:
        raise RooflightError(
            f"{name} is in run format {envelope.rooflight_format}, which is newer than this Rooflight reads "
            f"({FORMAT}). Upgrade Rooflight to open it."
        )
    try:
        return msgspec.json.decode(envelope.run, type=Run)
    except (ValueError, RecursionError) as error:
        raise _damaged(name, error) from error


def save(run: Run, path: Path) -> None:
    Destination(path).write(encode(run))


def load(path: Path) -> Run:
    try:
        if path.stat().st_size > limits.RUN_BYTES:
            raise _too_large(path.name)
        return decode(path.read_bytes(), path.name)
    except OSError as error:
        raise RooflightError(f"Could not read {path}: {error.strerror}. Check the path.") from error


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
    return RooflightError(f"{name} is damaged ({error}). Copy it again from where it was saved, or profile again.")


def _too_large(name: str) -> RooflightError:
    return RooflightError(f"{name} is over the {limits.RUN_BYTES >> 20} MiB limit for a run. Check that it is one.")
