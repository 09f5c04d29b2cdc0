"""Results: the answer first, then the means to explore it."""

from functools import partial
from typing import get_args

import streamlit as st

from rooflight.api import history
from rooflight.api.runs import OpenedRun
from rooflight.errors import RooflightError
from rooflight.records.run import Run
from rooflight.records.spec import Phase
from rooflight.reporting import facts, tiles
from rooflight_app.workbench import access, routes, tasks
from rooflight_app.workbench.opened import open_run
from rooflight_app.workbench.parts import deleted, explorer, exports, findings, progress, stored_result, ui

_LAST_SHOWN = "last run shown"


def show() -> None:
    if result_id := st.query_params.get("result"):
        stored_result.show(result_id)
        return
    run_id = st.query_params.get("run") or _last_shown_or_newest()
    if run_id is None:
        ui.panel("empty", "No results yet", "Profile a model, or open a run or a trace under History.")
        routes.link("Profile", "Profile a model")
        return
    try:
        opened = open_run(run_id)
    except RooflightError as error:
        deleted.explain(run_id, error)
        return
    st.session_state[_LAST_SHOWN] = run_id
    routes.update(run=run_id)
    _heading(opened)
    can_advise = bool(opened.findings) or not access.why_not_rerun(opened.run)
    columns = st.columns([11, 9] if can_advise else 1)
    with columns[0]:
        with st.container(border=True, height="stretch"):
            ui.panel("answer", opened.analysis, tiles.headline(opened.analysis))
        if opened.run.decoding:
            _phases(opened)
    if can_advise:
        with columns[1], st.container(border=True, height="stretch", gap="xsmall"):
            findings.show(opened)
    findings.trial(opened, "page")
    if opened.analysis.warnings:
        ui.panel("warnings", opened.analysis.warnings)
    explorer.show(opened)


def _last_shown_or_newest() -> str | None:
    stored = [entry.id for entry in history.list_runs() if not entry.problem]
    last_shown: str | None = st.session_state.get(_LAST_SHOWN)
    return last_shown if last_shown in stored else next(iter(stored), None)


def _heading(opened: OpenedRun) -> None:
    run = opened.run
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        ui.panel("heading", facts.title(run), facts.chips(run), run.provider.caveats)
        routes.link("Compare", "Compare", runs=[*_baseline(run), run.id])
        exports.run_menu(opened)


def _baseline(run: Run) -> list[str]:
    """Suggests what to compare a run with: the newest other run of its model, if it has one."""
    same_model = (each for each in history.list_runs() if each.model == run.model.name and not each.problem)
    return [each.id for each in same_model if each.id not in (run.id, run.other_phase)][:1]


def _phases(opened: OpenedRun) -> None:
    other = history.find_other_phase(opened.run)
    by_phase = {each.run.decoding.phase: each for each in (opened, other) if each and each.run.decoding}
    for phase, column in zip(get_args(Phase), st.columns(2), strict=True):
        with column, st.container(border=True, height="stretch", gap="xsmall"):
            each = by_phase.get(phase)
            if each is None or each.run.decoding is None:
                _measure_other(opened.run, phase)
                continue
            with st.container(horizontal=True, vertical_alignment="center", wrap=False):
                ui.panel("section", facts.phase(each.run.decoding).capitalize())
                if each is not opened:
                    routes.link("Results", "Open", run=each.run.id)
            ui.panel("phase", tiles.phase(each.analysis), each.analysis.category_shares)


def _measure_other(run: Run, phase: Phase) -> None:
    key, refusal = f"phase-{run.id}", access.why_not_rerun(run)
    ui.panel("section", phase.capitalize(), refusal or "Not measured yet. The two phases have different limits.")
    progress.outcome(key)
    if not refusal and not progress.running(key) and st.button(f"Measure {phase}"):
        progress.begin_as(key, f"Profiling {phase}", partial(tasks.profile_other_phase, run))
