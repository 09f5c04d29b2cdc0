"""The stored results, such as comparisons, sweeps and fixes. docs/run-format.md describes their files.

A result's file is a zip that holds a copy of each of its runs, so it still opens after they are deleted. What its body
means is the business of the layers above.
"""

import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal, get_args

import msgspec
from msgspec.structs import replace

from rooflight import limits
from rooflight.errors import RooflightError
from rooflight.records.base import Record
from rooflight.records.diagnostics import Diagnostic
from rooflight.records.run import Run
from rooflight.store import runs
from rooflight.store.shelf import ID, Shelf
from rooflight.store.writer import Destination

FORMAT = 1
SHELF = Shelf("results", ".result")
Kind = Literal["comparison", "race", "sweep", "fix", "experiment", "throughput", "generation"]
_ENTRY, _BODY = "entry.json", "body.json"


class ResultEntry(Record, frozen=True):
    """What a list shows of a result."""

    id: str  # It starts with the kind and a hyphen.
    kind: Kind
    created: str = ""
    label: str = ""  # the user's name for it
    model: str = ""  # If there are several models, providers or dtypes, commas separate them.
    provider: str = ""
    dtype: str = ""
    sizes: tuple[str, ...] = ()  # each set of input shapes that was measured: "input_ids 1×128, mask 1×128"
    headline: str = ""
    run_ids: tuple[str, ...] = ()  # the runs that it was built on
    warnings: tuple[Diagnostic, ...] = ()  # its own, and its runs'
    problem: str | None = None  # why it does not open


@dataclass(frozen=True)
class StoredResult:
    entry: ResultEntry
    body: bytes  # JSON
    runs: tuple[Run, ...]


class _Envelope(msgspec.Struct):
    rooflight_result_format: int
    entry: msgspec.Raw  # left unread until the version is known


def kind_of(stored_id: str) -> Kind | None:
    """Returns the kind of result that an id names, or None for anything else, such as a run's id."""
    kinds: tuple[Kind, ...] = get_args(Kind)
    return next((kind for kind in kinds if stored_id.startswith(f"{kind}-") and ID.fullmatch(stored_id)), None)


def keep(result: StoredResult) -> None:
    envelope = _Envelope(FORMAT, msgspec.Raw(msgspec.json.encode(result.entry)))
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr(_ENTRY, msgspec.json.encode(envelope))
        archive.writestr(_BODY, result.body, zipfile.ZIP_DEFLATED)
        for index, run in enumerate(result.runs):
            archive.writestr(_run_name(index), runs.encode(run))
    Destination(SHELF.path(result.entry.id)).write(content.getvalue())


def entries() -> list[ResultEntry]:
    """Lists the results, newest first. One that does not open has a `problem`."""
    found = []
    for path in SHELF.files():
        if kind := kind_of(path.stem):
            try:
                found.append(entry(path.stem))
            except RooflightError as error:
                found.append(ResultEntry(path.stem, kind, problem=str(error)))
    return sorted(found, key=lambda each: (each.created, each.id), reverse=True)


def entry(result_id: str) -> ResultEntry:
    with _opened(result_id) as archive:
        return _read_entry(archive, result_id)


def get(result_id: str) -> StoredResult:
    with _opened(result_id) as archive:
        found = _read_entry(archive, result_id)
        names = map(_run_name, range(len(found.run_ids)))
        copies = tuple(runs.decode(_read(archive, name), f"A run in {result_id}") for name in names)
        return StoredResult(found, _read(archive, _BODY), copies)


def rename(result_id: str, label: str) -> None:
    stored = get(result_id)
    keep(StoredResult(replace(stored.entry, label=label), stored.body, stored.runs))


def damaged(result_id: str, cause: Exception) -> RooflightError:
    template = "The stored result {id} is damaged ({cause}). Delete it, and measure again."
    return RooflightError("result-damaged", template, id=result_id, cause=cause)


@contextmanager
def _opened(result_id: str) -> Iterator[zipfile.ZipFile]:
    if not kind_of(result_id) or not SHELF.path(result_id).exists():
        raise RooflightError(
            "no-such-result",
            "There is no stored result '{id}'. It may have been deleted; the history lists the rest.",
            id=result_id[:80],
        )
    try:
        with zipfile.ZipFile(SHELF.path(result_id)) as archive:
            yield archive
    except (OSError, EOFError, KeyError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise damaged(result_id, error) from error


def _read_entry(archive: zipfile.ZipFile, result_id: str) -> ResultEntry:
    envelope = msgspec.json.decode(_read(archive, _ENTRY), type=_Envelope)
    if envelope.rooflight_result_format > FORMAT:
        raise RooflightError(
            "result-format-too-new",
            "{id} is in result format {found}, which is newer than this Rooflight reads ({newest}). "
            "Upgrade Rooflight to open it.",
            id=result_id,
            found=envelope.rooflight_result_format,
            newest=FORMAT,
        )
    return replace(msgspec.json.decode(envelope.entry, type=ResultEntry), id=result_id)


def _read(archive: zipfile.ZipFile, name: str) -> bytes:
    if archive.getinfo(name).file_size > limits.RUN_BYTES:
        raise ValueError(f"{name} is too large")
    return archive.read(name)


def _run_name(index: int) -> str:
    return f"runs/{index}{runs.SUFFIX}"
