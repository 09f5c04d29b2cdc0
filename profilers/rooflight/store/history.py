"""Every run that was made here, one file each, beside a small summary that makes listing quick."""

import statistics
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from rooflight.errors import RooflightError
from rooflight.records.base import Record
from rooflight.records.diagnostics import diagnostic
from rooflight.records.run import Run
from rooflight.store import runs
from rooflight.store.paths import user_path
from rooflight.store.shelf import ID, Shelf
from rooflight.store.writer import Destination

SHELF = Shelf("runs", runs.SUFFIX)


class Entry(Record, frozen=True):
    id: str
    created: str = ""
    label: str = ""
    model: str = ""
    provider: str = ""
    dtype: str = ""
    latency_ms: float | None = None
    first_input: str = ""  # its name and shape
    problem: str | None = None  # why the run does not open
    other_phase: str | None = None  # the id of its partner
    imported: bool = False  # from a trace
    machine: str | None = None  # the lab's member that measured it


def keep(run: Run) -> Path:
    path = SHELF.path(run.id)
    runs.save(run, path)
    _summarise(run, path)
    return path


def try_to_keep(run: Run) -> Run:
    """A full disk must not cost the measurement: the run then comes back with a warning."""
    try:
        keep(run)
    except RooflightError as error:
        warning = diagnostic("not-in-history", "This run is not in the history. {cause}", cause=error)
        return replace(run, warnings=(*(each for each in run.warnings if each.code != warning.code), warning))
    return run


def entries() -> list[Entry]:
    """Newest first."""
    return sorted(map(_entry, SHELF.files()), key=lambda e: (e.created, e.id), reverse=True)


def get(run_id: str) -> Run:
    if not SHELF.path(run_id).exists():
        raise RooflightError(
            "no-such-run",
            "There is no stored run or file '{id}'. `rooflight history` lists the stored runs.",
            id=run_id,
        )
    return runs.load(SHELF.path(run_id))


def find(id_or_path: str | Path) -> Run:
    """A run file, or else a stored run. Text from a browser must go to `get`, which cannot leave the history."""
    path = user_path(id_or_path)
    return get(str(id_or_path)) if ID.fullmatch(str(id_or_path)) and not path.is_file() else runs.load(path)


def rename(run_id: str, label: str) -> None:
    keep(replace(get(run_id), label=label))


def contains(run_id: str) -> bool:
    return bool(ID.fullmatch(run_id)) and SHELF.path(run_id).exists()


def delete(run_id: str) -> None:
    """Moves the run to the trash, from which `SHELF.restore` brings it back."""
    SHELF.delete(run_id)
    SHELF.path(run_id).with_suffix(".summary").unlink(missing_ok=True)


def _entry(path: Path) -> Entry:
    summary = path.with_suffix(".summary")
    with suppress(OSError, ValueError):
        if summary.stat().st_mtime_ns >= path.stat().st_mtime_ns:
            return msgspec.json.decode(summary.read_bytes(), type=Entry)
    try:
        return _summarise(runs.load(path), path)
    except RooflightError as error:
        return Entry(path.stem, problem=str(error))


def _summarise(run: Run, path: Path) -> Entry:
    latency_ms = statistics.median(run.latencies_ms) if run.latencies_ms else None
    fed = "".join(f"{info.name} {'×'.join(map(str, info.shape))}" for info in run.inputs[:1])
    entry = Entry(path.stem, run.created, run.label, run.model.name, run.provider.used, run.spec.dtype, latency_ms, fed)
    entry = replace(entry, other_phase=run.other_phase, imported=run.imported_from is not None, machine=run.spec.on)
    with suppress(RooflightError):  # it only saves time
        Destination(path.with_suffix(".summary")).write(msgspec.json.encode(entry))
    return entry
