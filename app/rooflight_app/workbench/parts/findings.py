"""A run's findings, with the buttons that try their fixes."""

from functools import partial
from pathlib import Path

import streamlit as st

from rooflight import units
from rooflight.api.fixing import DTYPE_FIX, spec_for_fixed_model
from rooflight.api.runs import OpenedRun
from rooflight.api.types import Attempt, Finding, FixReport
from rooflight.reporting import facts
from rooflight_app.workbench import access, jobs, routes, tasks
from rooflight_app.workbench.controls import label
from rooflight_app.workbench.parts import exports, progress, ui


def show(opened: OpenedRun) -> None:
    found = opened.findings
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        ui.panel("section", "What would make it faster")
        disabled = bool(access.why_not_rerun(opened.run)) or progress.running(_key(opened))
        if st.button(
            "Try all fixes",
            disabled=disabled,
            size="small",
            help="Tries each in turn, and keeps those that measurably help.",
        ):
            budgets = [st.session_state.get(f"budget page {number}") for number in range(len(found))]
            _begin(opened, (), min(filter(None, budgets), default=None))
    shown = 3 if opened.run.decoding else 2  # A decoder's phases make the column beside this one taller.
    for finding in found[:shown]:
        card(opened, finding, "page")
    if rest := found[shown:]:
        with st.expander(f"{len(rest)} more", type="compact"):
            for finding in rest:
                card(opened, finding, "page")


def card(opened: OpenedRun, finding: Finding, place: str) -> None:
    key = f"{place} {opened.findings.index(finding)}"
    with st.container(gap="xsmall"):
        ui.panel("finding", finding)
        if not finding.fix:
            return
        refusal = access.why_not_rerun(opened.run)
        with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
            disabled = bool(refusal) or progress.running(_key(opened))
            pressed = st.button(
                label("--only"),
                key=f"fix {key}",
                disabled=disabled,
                help=refusal,
                size="small",
                icon=":material/build:",
            )
            budget = _budget(key) if finding.fix == DTYPE_FIX and not refusal else None
    if pressed and not refusal:
        _begin(opened, (finding.fix,), budget)


def trial(opened: OpenedRun, place: str) -> None:
    """Shows the progress or the result of the fix that was last tried on this run."""
    if not progress.exists(_key(opened)):
        return
    with st.container(border=True):
        if result := progress.outcome(_key(opened), place):
            _result(opened, place, *result)


def _begin(opened: OpenedRun, only: tuple[str, ...], budget: float | None) -> None:
    progress.begin_as(
        _key(opened), f"Trying {', '.join(only) or 'all fixes'}", partial(tasks.fix, opened.run.spec, only, budget)
    )


def _key(opened: OpenedRun) -> str:
    return f"fix-{opened.run.id}"


def _budget(key: str) -> float | None:
    return st.number_input(
        label("--error-budget"),
        min_value=0.0,
        value=None,
        step=0.05,
        key=f"budget {key}",
        placeholder="Error budget, such as 0.1",
        label_visibility="collapsed",
        width=260,
    )


def _result(opened: OpenedRun, place: str, report: FixReport, files: list[Path]) -> None:
    faster = report.gain is not None and report.gain.verdict == "faster"
    ui.panel("message", report.headline, "success" if faster else "note")
    ui.panel("table", [_row(attempt) for attempt in report.attempts])
    for warning in (*report.warnings, *(note for attempt in report.kept for note in attempt.notes)):
        ui.panel("soft", str(warning))
    if not files:
        return
    key = f"fixed-{files[0].parent.name}"
    with st.container(horizontal=True, vertical_alignment="center"):
        exports.model("Download the fixed model", files, files[0].stem, key=f"fixed {place}", type="primary")
        if st.button("Profile it and compare", key=f"profile fixed {place}", disabled=progress.running(key)):
            spec = spec_for_fixed_model(opened.run, files[0], [attempt.id for attempt in report.kept])
            progress.begin_as(key, "Profiling the fixed model", partial(tasks.profile, [spec]))
    if run_id := progress.outcome(key, place):
        jobs.forget(key)
        routes.go("Compare", runs=[opened.run.id, run_id])


def _row(attempt: Attempt) -> facts.Row:
    return {
        "Change": attempt.change or attempt.id,
        "Outcome": attempt.outcome,
        "Predicted gain": units.ms(attempt.predicted_ms),
        "Measured gain": units.ms(attempt.gain.saved_ms) if attempt.gain else "not measured",
        "Output error": units.number(attempt.output_error, 2),
        "Why": str(attempt.reason),
    }
