"""Stored runs, analysed once and kept in memory so that a change of view is quick."""

from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache

from rooflight import units
from rooflight.analysis.advice.finding import Finding
from rooflight.analysis.advice.rules import advise
from rooflight.analysis.analyse import analyse
from rooflight.analysis.results import Analysis
from rooflight.errors import RooflightError
from rooflight.records.ceilings import Ceilings
from rooflight.records.run import Run
from rooflight.records.spec import RunSpec
from rooflight.reporting.blocks import Lens, View
from rooflight.store import history
from rooflight.store.history import Entry
from rooflight_app.workbench import access

_NEAR = 6  # how many like runs are read in a search
_unstored: dict[str, "Opened"] = {}


@dataclass(frozen=True, eq=False)
class Opened:
    entry: Entry
    analysis: Analysis
    findings: tuple[Finding, ...]

    @property
    def run(self) -> Run:
        return self.analysis.run


def keep(run: Run) -> str:
    """Gives its id. A run that the disk has no room for still opens, from memory, and can be exported."""
    if (kept := history.try_to_keep(run)) is not run:
        analysis = analyse(kept)
        _unstored[run.id] = Opened(Entry(run.id), analysis, advise(analysis))
    return run.id


def open_run(run_id: str) -> Opened:
    if run_id in _unstored:
        return _unstored[run_id]
    for entry in history.entries():
        if entry.id == run_id:
            return _open(entry)
    raise RooflightError(f"There is no stored run '{run_id[:80]}'. It may have been deleted; History lists the rest.")


@lru_cache(maxsize=16)
def view_of(opened: Opened, lens: Lens) -> View:
    return View(opened.analysis, lens)


def other_phase(opened: Opened) -> Opened | None:
    """For a decoder, the run nearest in history that differs only in its phase."""
    if opened.run.decoding is None:
        return None
    mine = opened.entry
    alike = [e for e in history.entries() if (e.model, e.provider, e.dtype) == (mine.model, mine.provider, mine.dtype)]
    place = alike.index(mine) if mine in alike else 0
    for _, entry in sorted(enumerate(alike), key=lambda item: abs(item[0] - place))[1 : 1 + _NEAR]:
        run = _load(entry)
        if _setting(run) == _setting(opened.run) and run.decoding and run.decoding.phase != opened.run.decoding.phase:
            return _open(entry)
    return None


def latest_on(spec: RunSpec) -> Ceilings | None:
    """The ceilings that a recent run measured on this machine, on that provider and device and on all its threads."""
    for entry in [entry for entry in history.entries() if entry.provider == spec.provider][:_NEAR]:
        run = _load(entry)
        alike = (run.spec.device, run.spec.threads, run.ceilings.origin) == (spec.device, None, "measured")
        if alike and not access.is_foreign(run):
            return run.ceilings
    return None


def caption(entry: Entry) -> str:
    """For a list of runs."""
    return " · ".join(
        [entry.label or entry.model, entry.provider, entry.dtype, units.ms(entry.latency_ms), when(entry)[5:]]
    )


def when(entry: Entry) -> str:
    """In this machine's time zone."""
    try:
        return f"{datetime.fromisoformat(entry.created).astimezone():%Y-%m-%d %H:%M:%S}"
    except (ValueError, OverflowError, OSError):
        return entry.created


def _setting(run: Run) -> object:
    return run.model.fingerprint, run.provider, run.environment, run.spec.options, run.decoding and run.decoding.batch


@lru_cache(maxsize=8)
def _load(entry: Entry) -> Run:
    """The entry is the key, so a run that was renamed is read again."""
    return history.get(entry.id)


@lru_cache(maxsize=8)
def _open(entry: Entry) -> Opened:
    analysis = analyse(_load(entry))
    return Opened(entry, analysis, advise(analysis))
