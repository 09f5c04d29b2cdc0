"""A run's findings, with the controls that try fixes on its model."""

from functools import partial

import streamlit as st

from rooflight.api import results
from rooflight.api.fixing import DEFAULT_TIME_BUDGET_S, DTYPE_FIX, FixRequest
from rooflight.api.results import OpenedResult
from rooflight.api.runs import OpenedRun
from rooflight.api.types import Finding
from rooflight.reporting.reproduce import suggested_command
from rooflight_app.workbench import access, jobs, routes, tasks
from rooflight_app.workbench.controls import label
from rooflight_app.workbench.opened import local_time
from rooflight_app.workbench.parts import fix_result, progress, ui


def show(opened: OpenedRun) -> None:
    found = opened.findings
    with st.container(horizontal=True, vertical_alignment="center"):
        ui.panel("section", "What would make it faster")
        refusal = access.why_not_fix(opened.run)
        with st.popover("Budgets", icon=":material/tune:", disabled=bool(refusal)):
            _budgets()
        if st.button(
            "Try all fixes",
            disabled=bool(refusal) or progress.running(_job_key(opened)),
            help=refusal or "Tries rewrites, settings and, within an error budget, lower precision layer by layer.",
        ):
            beside_findings = [st.session_state.get(f"budget {_card_key(opened, each, 'page')}") for each in found]
            _begin(opened, _request((), min(filter(None, beside_findings), default=None)))
    if not found:
        ui.panel("soft", "Nothing stands out in this profile. Other settings or a lower precision may still gain.")
    shown = 3 if opened.run.decoding else 2  # A decoder's phases make the column beside this one taller.
    for finding in found[:shown]:
        card(opened, finding, "page")
    if rest := found[shown:]:
        with st.expander(f"{len(rest)} more", type="compact"):
            for finding in rest:
                card(opened, finding, "page")


def card(opened: OpenedRun, finding: Finding, place: str) -> None:
    key = _card_key(opened, finding, place)
    with st.container(gap="xsmall"):
        ui.panel("finding", finding, suggested_command(opened.run, finding), opened.analysis)
        if not finding.fix:
            return
        refusal = access.why_not_fix(opened.run)
        with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
            disabled = bool(refusal) or progress.running(_job_key(opened))
            pressed = st.button(
                label("--only"),
                key=f"fix {key}",
                disabled=disabled,
                help=refusal,
                size="small",
                icon=":material/build:",
            )
            budget = _budget_beside_finding(key) if finding.fix == DTYPE_FIX and not refusal else None
    if pressed and not refusal:
        _begin(opened, _request((finding.fix,), budget))


def trial(opened: OpenedRun, place: str) -> None:
    """Shows the progress or the result of the fixes that were last tried on this run."""
    key = _job_key(opened)
    job = jobs.find(key)
    running = progress.running(key)
    stored = None if running else last_fix(opened)
    if not (stored or running or (job and job.error)):
        return
    with st.container(border=True):
        if progress.outcome(key, place) and running:
            st.rerun()  # It ended just now.
        if stored:
            with st.container(horizontal=True, vertical_alignment="center", wrap=False):
                ui.panel("section", f"The last fix of this run, at {local_time(stored.entry, '%m-%d %H:%M:%S')}")
                routes.link("Results", "Open", result=stored.entry.id)
            fix_result.show(stored, place, partial(_begin, opened))


def last_fix(opened: OpenedRun) -> OpenedResult | None:
    """Opens the newest fix that was tried from this run."""
    job = jobs.find(_job_key(opened))
    if job and job.result and any(warning.code == "not-in-history" for warning in job.result.warnings):
        return results.open_result(job.result.id)  # The disk had no room for it, so it is only in memory.
    of_run = (each for each in results.list_results() if each.kind == "fix" and opened.run.id in each.run_ids)
    return next((results.open_result(entry.id) for entry in of_run), None)


def _card_key(opened: OpenedRun, finding: Finding, place: str) -> str:
    return f"{place} {opened.run.id} {opened.findings.index(finding)}"


def _budgets() -> None:
    st.number_input(
        label("--error-budget"),
        min_value=0.0,
        value=None,
        step=0.01,
        format="%g",
        key="fix error budget",
        placeholder="None: only rounding is allowed",
        help="How far the outputs may change, such as 0.05. With it, layers are quantized where that gains most.",
    )
    st.number_input(
        label("--time-budget"),
        min_value=1,
        value=None,
        step=60,
        key="fix time budget",
        placeholder=f"{DEFAULT_TIME_BUDGET_S:g}",
        help="When it is spent, or you cancel, the best result so far is kept.",
    )
    st.text_area(
        label("--keep"),
        key="fix keep",
        placeholder="lm_head\n*/layers.0/*",
        help="Nodes or modules whose precision must stay: on each line a glob, or part of a name.",
    )


def _budget_beside_finding(key: str) -> float | None:
    return st.number_input(
        "This fix's error budget",
        min_value=0.0,
        value=None,
        step=0.01,
        format="%g",
        key=f"budget {key}",
        placeholder="Error budget, such as 0.05",
        label_visibility="collapsed",
        width=260,
    )


def _request(only: tuple[str, ...], budget_beside_finding: float | None) -> FixRequest:
    state = st.session_state
    return FixRequest(
        only=only,
        error_budget=state.get("fix error budget") if budget_beside_finding is None else budget_beside_finding,
        time_budget_s=state.get("fix time budget"),
        keep=tuple(line.strip() for line in state.get("fix keep", "").splitlines() if line.strip()),
    )


def _begin(opened: OpenedRun, request: FixRequest) -> None:
    title = f"Trying {', '.join(request.only) or 'all fixes'}"
    progress.begin_as(_job_key(opened), title, partial(tasks.fix, opened.run, request))


def _job_key(opened: OpenedRun) -> str:
    return f"fix-{opened.run.id}"
