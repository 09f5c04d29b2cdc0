"""Shows what a trial of fixes found, with the fixed model to download, load and profile."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import streamlit as st

from rooflight.api import cache
from rooflight.api.fixing import FixRequest, request_of
from rooflight.api.results import OpenedResult
from rooflight.api.types import FixReport
from rooflight.reporting import fix_facts, fix_tables
from rooflight.reporting.charts import fix_curve, fix_layers
from rooflight_app.workbench import routes, tasks
from rooflight_app.workbench.parts import exports, progress, ui

_LAYER_COLUMNS: dict[str, Any] = {
    "name": st.column_config.TextColumn("Layer", width="large"),
    "module": "Module",
    "op": "Op",
    "recipe": "Recipe",
    "error": st.column_config.NumberColumn("Error added", format="%.2g"),
    "saved_ms": st.column_config.NumberColumn("Time saved (ms)", format="%.3f"),
    "chosen": "Used",
}
Retry = Callable[[FixRequest], None]


def show(stored: OpenedResult, place: str, retry: Retry) -> None:
    """Shows a stored fix. `retry` starts the trial again with a request."""
    report = stored.value
    assert isinstance(report, FixReport)
    faster = report.gain is not None and report.gain.verdict == "faster"
    ui.panel("message", report.headline, "success" if faster else "note")
    if report.out:
        ui.panel("tiles", fix_facts.tiles(report))
        if variations := fix_facts.variations(report):
            ui.panel("soft", variations)
        _offer_model(stored, report, place, retry)
    if report.warnings:
        ui.panel("warnings", report.warnings)
    views: dict[str, Callable[[], None]] = {"What was tried": partial(_attempts, report)}
    if report.out:
        views["How to load it"] = partial(_code, report)
    if report.curve:
        views["Speed against error"] = partial(_curve, stored, report, place, retry)
    if report.layers:
        views["Layers"] = partial(_layers, report, place)
    chosen = routes.one_of("fix", list(views), next(iter(views)))
    key = f"fix view {place}"
    st.session_state[key] = chosen
    st.segmented_control(
        "View",
        views,
        required=True,
        key=key,
        on_change=lambda: routes.update(fix=st.session_state[key]),
        label_visibility="collapsed",
    )
    views[chosen]()


def _offer_model(stored: OpenedResult, report: FixReport, place: str, retry: Retry) -> None:
    files = [Path(file) for file in report.files]
    if not all(map(cache.contains, report.files)):  # The user's own file may have been replaced since.
        ui.panel("soft", f"The fixed model was written to {report.out}.")
        return
    if not all(file.is_file() for file in files):
        ui.panel("message", "The fixed model has been cleared from the cache. The figures above stand.", "warning")
        if st.button("Make it again", key=f"again {place}", type="primary"):
            retry(request_of(stored))
        return
    form = f"profile-{report.id}"
    with st.container(horizontal=True, vertical_alignment="center"):
        exports.model("Download the fixed model", files, files[0].stem, key=f"fixed {place}", type="primary")
        if st.button(
            "Profile it and compare" if stored.runs else "Profile it",
            key=f"profile fixed {place}",
            disabled=progress.running(progress.key_in(form)),
            help="Profiles the fixed model under the settings that were chosen.",
        ):
            progress.begin(form, "Profiling the fixed model", partial(tasks.profile_fixed, stored))
    progress.follow(form, None, place)


def _attempts(report: FixReport) -> None:
    ui.panel("table", fix_facts.attempt_rows(report))
    if others := fix_facts.other_attempts(report):
        with st.expander("What else was looked at", expanded=not report.kept, type="compact"):
            ui.panel("message", "\n".join(others))


def _code(report: FixReport) -> None:
    ui.panel("soft", f"{fix_facts.settings(report)}.")
    st.code(report.code(Path(report.files[0]).name), "python")


def _curve(stored: OpenedResult, report: FixReport, place: str, retry: Retry) -> None:
    key = f"fix point {place} {report.id}"

    def pick(point: dict[str, Any]) -> None:
        st.session_state[key] = point["customdata"][0]

    def describe(index: int) -> str:
        row = rows[index]
        note = f" ({row['Note']})" if row["Note"] else ""
        return f"{row['Speed']} at an error of {row['Error']}{note}: {row['Change']}"

    rows = fix_facts.curve_rows(report)
    ui.chart(fix_curve, fix_curve.draw(report), f"chart {key}", pick)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        index = st.selectbox(
            "Another point", range(len(rows)), None, describe, key, placeholder="Choose one, or click it in the chart"
        )
        budget = None if index is None else report.curve[index].budget
        label = "Make this model" if budget is None else f"Make this model, with a budget of {budget:g}"
        if st.button(label, key=f"make {key}", disabled=budget is None) and budget is not None:
            retry(replace(request_of(stored), error_budget=budget))


def _layers(report: FixReport, place: str) -> None:
    ui.chart(fix_layers, fix_layers.draw(report), f"fix layers {place}")
    st.dataframe(fix_tables.layers(report), hide_index=True, column_config=_LAYER_COLUMNS, height=320)
