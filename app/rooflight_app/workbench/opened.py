"""The runs that pages show, with their views kept in memory so that a click is quick."""

from datetime import datetime
from functools import lru_cache

from rooflight import units
from rooflight.api import history
from rooflight.api.runs import OpenedRun
from rooflight.api.types import Entry
from rooflight.reporting.blocks import Lens, View

_unstored: dict[str, OpenedRun] = {}


def remember(opened: OpenedRun) -> str:
    """Returns a new run's id. If the disk had no room for it, it still opens from memory, and can be exported."""
    if opened.failed_to_store:
        _unstored[opened.run.id] = opened
    return opened.run.id


def open_run(run_id: str) -> OpenedRun:
    return _unstored.get(run_id) or history.open_stored(run_id)


@lru_cache(maxsize=16)
def view_of(opened: OpenedRun, lens: Lens) -> View:
    return View(opened.analysis, lens)


def caption(entry: Entry) -> str:
    """Describes a run in one line, for a list to choose from."""
    name, time = entry.label or entry.model, local_time(entry, "%m-%d %H:%M:%S")
    return " · ".join([name, entry.provider, entry.dtype, units.ms(entry.latency_ms), time])


def local_time(entry: Entry, time_format: str = "%Y-%m-%d %H:%M:%S") -> str:
    """Says when a run was made, in this machine's time zone."""
    try:
        return datetime.fromisoformat(entry.created).astimezone().strftime(time_format)
    except (ValueError, OverflowError, OSError):
        return entry.created
