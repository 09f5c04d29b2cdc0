"""The runs that pages show, with their views kept in memory so that a click is quick."""

from collections import Counter
from collections.abc import Collection
from datetime import datetime
from functools import lru_cache

from rooflight import units
from rooflight.api import history
from rooflight.api.runs import OpenedRun
from rooflight.api.types import Entry, ResultEntry
from rooflight.reporting.blocks import DisplayOptions, View

_unstored: dict[str, OpenedRun] = {}


def remember(opened: OpenedRun) -> str:
    """Returns a new run's id. If the disk had no room for it, it still opens from memory, and can be exported."""
    if opened.failed_to_store:
        _unstored[opened.run.id] = opened
    return opened.run.id


def open_run(run_id: str) -> OpenedRun:
    return _unstored.get(run_id) or history.open_stored(run_id)


@lru_cache(maxsize=16)
def view_of(opened: OpenedRun, display_options: DisplayOptions) -> View:
    return View(opened.analysis, display_options)


def caption(entry: Entry | ResultEntry) -> str:
    """Describes a run or a result in one line, for a list to choose from."""
    figure = units.ms(entry.latency_ms) if isinstance(entry, Entry) else entry.kind
    parts = [entry.label or entry.model or entry.id, entry.provider, entry.dtype, figure]
    return " · ".join(filter(None, [*parts, local_time(entry, "%m-%d %H:%M:%S")]))


def distinct_captions(entries: Collection[Entry]) -> dict[str, str]:
    """Gives each run's caption by its id. Streamlit tells options apart by their text, so equal ones get the id too."""
    captions = {entry.id: caption(entry) for entry in entries}
    counts = Counter(captions.values())
    return {run_id: text if counts[text] == 1 else f"{text} · {run_id}" for run_id, text in captions.items()}


def local_time(entry: Entry | ResultEntry, time_format: str = "%Y-%m-%d %H:%M:%S") -> str:
    """Says when a run or a result was made, in this machine's time zone."""
    try:
        return datetime.fromisoformat(entry.created).astimezone().strftime(time_format)
    except (ValueError, OverflowError, OSError):
        return entry.created
