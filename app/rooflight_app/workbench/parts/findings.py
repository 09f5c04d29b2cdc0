"""Findings, and trying their fixes."""

from functools import partial
from pathlib import Path

import streamlit as st
from msgspec.structs import replace

from rooflight import units
from rooflight.analysis.advice.finding import Finding
from rooflight.experiments.fix.results import Attempt, FixReport
from rooflight.records.run import Run
from rooflight.records.spec import RunSpec
from rooflight.reporting import facts
from rooflight_app.workbench import access, jobs, routes, work
from rooflight_app.workbench.opened import Opened
from rooflight_app.workbench.parts import exports, progress, ui

_LOSSY = "narrow-dtype"


def show(opened: Opened) -> None:
    found = opened.findings
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        ui.panel("section", "What would make it faster")
        off = bool(access.why_not_again(opened.run)) or progress.running(_key(opened))
        if st.button(
            "Try all fixes",
            disabled=off,
            size="small",
            help="Tries each in turn, and keeps those that measurably help.",
        ):
            budgets = [st.session_state.get(f"budget page {number}") for number in range(len(found))]
            _begin(opened, (), min(filter(None, budgets), default=None))
    room = 3 if opened.run.decoding else 2  # a decoder's phases make the answer beside them taller
    for finding in found[:room]:
        card(opened, finding, "page")
    if rest := found[room:]:
        with st.expander(f"{len(rest)} more", type="compact"):
            for finding in rest:
                card(opened, finding, "page")


def card(opened: Opened, finding: Finding, place: str) -> None:
    key = f"{place} {opened.findings.index(finding)}"
    with st.container(gap="xsmall"):
        ui.panel("finding", finding)
        if not finding.fix:
            return
        refusal = access.why_not_again(opened.run)
        with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
            off = bool(refusal) or progress.running(_key(opened))
            pressed = st.button(
                "Try the fix", key=f"fix {key}", disabled=off, help=refusal, size="small", icon=":material/build:"
            )
            budget = _budget(key) if finding.fix == _LOSSY and not refusal else None
    if pressed and not refusal:
        _begin(opened, (finding.fix,), budget)


def trial(opened: Opened, place: str) -> None:
    """The progress or the result of the fix that was last tried on this run."""
    if not progress.exists(_key(opened)):
        return
    with st.container(border=True):
        if result := progress.outcome(_key(opened), place):
            _result(opened, place, *result)


def _begin(opened: Opened, only: tuple[str, ...], budget: float | None) -> None:
    progress.begin_as(
        _key(opened), f"Trying {', '.join(only) or 'all fixes'}", partial(work.fix, opened.run.spec, only, budget)
    )


def _key(opened: Opened) -> str:
    return f"fix-{opened.run.id}"


def _budget(key: str) -> float | None:
    return st.number_input(
        "Error budget",
        min_value=0.0,
        value=None,
        step=0.05,
        key=f"budget {key}",
        placeholder="Error budget, such as 0.1",
        label_visibility="collapsed",
        width=260,
    )


def _result(opened: Opened, place: str, report: FixReport, files: list[Path]) -> None:
    faster = report.gain is not None and report.gain.verdict == "faster"
    ui.panel("message", report.headline, "success" if faster else "note")
    ui.panel("table", [_row(attempt) for attempt in report.attempts])
    for warning in (*report.warnings, *(note for attempt in report.kept for note in attempt.notes)):
        ui.panel("soft", warning)
    if not files:
        return
    key = f"fixed-{files[0].parent.name}"
    with st.container(horizontal=True, vertical_alignment="center"):
        exports.model("Download the fixed model", files, files[0].stem, key=f"fixed {place}", type="primary")
        if st.button("Profile it and compare", key=f"profile fixed {place}", disabled=progress.running(key)):
            spec = fixed_spec(opened.run, files[0], any(attempt.id == _LOSSY for attempt in report.kept))
            progress.begin_as(key, "Profiling the fixed model", partial(work.profile, [spec]))
    if run_id := progress.outcome(key, place):
        jobs.forget(key)
        routes.go("Compare", runs=[opened.run.id, run_id])


def fixed_spec(run: Run, fixed: Path, narrowed: bool) -> RunSpec:
    """The same work on the fixed model. Shapes are spelled out, as presets and named dims may be gone."""
    shapes = {info.name: info.shape for info in run.inputs if info.shape}
    dtype = "as-is" if narrowed else run.spec.dtype
    return replace(run.spec, model=str(fixed), dtype=dtype, dims={}, shapes=shapes, phase=None, tokens=None)


def _row(attempt: Attempt) -> facts.Row:
    return {
        "Change": attempt.change or attempt.id,
        "Outcome": attempt.outcome,
        "Predicted gain": units.ms(attempt.predicted_ms),
        "Measured gain": units.ms(attempt.gain.saved_ms) if attempt.gain else "not measured",
        "Output error": units.number(attempt.output_error, 2),
        "Why": attempt.reason,
    }
