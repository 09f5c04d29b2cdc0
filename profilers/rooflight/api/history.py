"""Lists, searches and changes the stored runs, and deletes and restores whatever is stored."""

import secrets
from functools import lru_cache
from typing import Literal

from msgspec.structs import replace

from rooflight.analysis.analyse import analyse
from rooflight.api.runs import OpenedRun
from rooflight.errors import RooflightError
from rooflight.records.ceilings import Ceilings
from rooflight.records.run import Run
from rooflight.records.spec import RunSpec
from rooflight.store import history, results, runs
from rooflight.store.history import Entry
from rooflight.store.shelf import ID, Shelf

MAX_RUNS_SEARCHED = 6
_RUN_FILE_PREFIX = "opened-"  # It starts the id of a run that was added from a file.


def list_runs() -> list[Entry]:
    """Lists the stored runs, newest first."""
    return history.entries()


def open_stored(run_id: str) -> OpenedRun:
    """Opens a stored run, and never a path. Recent runs stay in memory, with their analyses."""
    for entry in history.entries():
        if entry.id == run_id:
            return _open(entry)
    raise RooflightError(
        "no-such-run",
        "There is no stored run '{id}'. It may have been deleted; History lists the rest.",
        id=run_id[:80],
    )


def rename(run_id: str, name: str) -> None:
    """Gives a stored run a name, which is shown in place of its model's."""
    history.rename(run_id, name.strip())


def delete(stored_id: str) -> None:
    """Deletes a run or a result. `restore` undoes that for `limits.TRASH_DAYS` days.

    Deleting a result leaves its runs, and deleting a run leaves the results that were built on it.
    """
    if results.kind_of(stored_id):
        results.SHELF.delete(stored_id)
    else:
        history.delete(stored_id)


def delete_existing(stored_id: str) -> None:
    """Does what `delete` does, but a mistyped id is an error."""
    if not _shelf(stored_id).path(stored_id).exists():
        raise RooflightError(
            "no-such-id", "Nothing has the id '{id}'. `rooflight history` lists the ids.", id=stored_id
        )
    delete(stored_id)


def can_restore(stored_id: str) -> bool:
    """Tells whether a run or a result was deleted recently enough to be restored."""
    return bool(ID.fullmatch(stored_id)) and _shelf(stored_id).is_in_trash(stored_id)


def restore(stored_id: str) -> None:
    """Brings back a deleted run or result, under its id.

    Raises:
        RooflightError: Nothing with this id was deleted recently.
    """
    _shelf(stored_id).restore(stored_id)


def add_run_file(data: bytes, file_name: str) -> str:
    """Stores a run file from elsewhere under a new id, so that it cannot replace a stored run. Returns that id."""
    run = replace(runs.decode(data, file_name), id=f"{_RUN_FILE_PREFIX}{secrets.token_hex(6)}", other_phase=None)
    analyse(run)  # A run that cannot be analysed must stay out of the history.
    history.keep(run)
    return run.id


def is_from_elsewhere(run: Run) -> bool:
    """Tells whether a run came from a run file or a trace, in which case the paths in it are not to be trusted."""
    return run.id.startswith(_RUN_FILE_PREFIX) or run.imported_from is not None


def origin(entry: Entry) -> Literal["here", "run file", "trace"]:
    """Says where a listed run came from."""
    if entry.id.startswith(_RUN_FILE_PREFIX):
        return "run file"
    return "trace" if entry.imported else "here"


def find_other_phase(run: Run) -> OpenedRun | None:
    """Opens the run that was made with this one for a decoder's other phase, if it is still stored."""
    entry = next((entry for entry in history.entries() if entry.id == run.other_phase and not entry.problem), None)
    return _open(entry) if entry else None


def find_recent_ceilings(spec: RunSpec) -> Ceilings | None:
    """Finds the ceilings that a recent run measured here, on the request's provider and device, with all threads."""
    on_provider = [entry for entry in history.entries() if entry.provider == spec.provider]
    for entry in on_provider[:MAX_RUNS_SEARCHED]:
        run = _open(entry).run
        matches = run.spec.device == spec.device and run.spec.threads is None and run.ceilings.origin == "measured"
        if matches and run.spec.on == spec.on and not is_from_elsewhere(run):
            return run.ceilings
    return None


def _shelf(stored_id: str) -> Shelf:
    return results.SHELF if results.kind_of(stored_id) else history.SHELF


@lru_cache(maxsize=12)
def _open(entry: Entry) -> OpenedRun:
    """The whole entry is the cache's key, so a run that was renamed or linked is read again."""
    return OpenedRun(history.get(entry.id))
