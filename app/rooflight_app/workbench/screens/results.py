"""Results: the answer first, then the means to explore it."""

from functools import partial
from typing import get_args

import streamlit as st

from rooflight.api import history, profiling
from rooflight.api.runs import OpenedRun
from rooflight.errors import RooflightError
from rooflight.records.run import Run
from rooflight.records.spec import Phase
from rooflight.reporting import facts, tiles
from rooflight_app.workbench import access, routes, tasks
from rooflight_app.workbench.opened import open_run
from rooflight_app.workbench.parts import explorer, exports, findings, progress, ui


def show() -> None:
    run_id = routes.recall("run") or next((entry.id for entry in history.list_runs() if not entry.problem), None)
    if run_id is None:
        ui.panel("empty", "No results yet", "Profile a model, or open a run or a trace under History.")
        routes.link("Profile", "Profile a model")
        return
    try:
        opened = open_run(run_id)
    except RooflightError:
        routes.remember("run", None)  # Otherwise the page would be stuck on that run.
        raise
    routes.remember("run", run_id)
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


def _heading(opened: OpenedRun) -> None:
    run = opened.run
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        ui.panel("heading", facts.title(run), facts.chips(run), run.provider.caveats)
        if st.button("Compare", icon=":material/compare_arrows:"):
            routes.go("Compare", runs=run.id)
        exports.menu(opened)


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
                if each is not opened and st.button("Open", key=phase, size="small"):
                    routes.go("Results", run=each.run.id)
            ui.panel("phase", tiles.phase(each.analysis), each.analysis.category_shares)


def _measure_other(run: Run, phase: Phase) -> None:
    key, refusal = f"phase-{run.id}", access.why_not_rerun(run)
    ui.panel("section", phase.capitalize(), refusal or "Not measured yet. The two phases have different limits.")
    progress.outcome(key)
    if not refusal and not progress.running(key) and st.button(f"Measure {phase}"):
        spec = profiling.spec_for_phase(run, phase)
        progress.begin_as(key, f"Profiling {phase}", partial(tasks.profile, [spec]))
