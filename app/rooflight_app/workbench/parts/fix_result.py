"""Shows what a trial of fixes found, with the fixed model to download, load and profile."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import streamlit as st

from rooflight.api.types import FixReport
from rooflight.reporting import fix_facts, fix_tables
from rooflight.reporting.charts import fix_curve, fix_layers
from rooflight_app.workbench import jobs, routes, tasks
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


def show(report: FixReport, run_id: str, place: str, retry: Callable[[float], None]) -> None:
    """`run_id` is the run to compare the fixed model with. `retry` starts the trial again with another budget."""
    faster = report.gain is not None and report.gain.verdict == "faster"
    ui.panel("message", report.headline, "success" if faster else "note")
    if report.out:
        ui.panel("tiles", fix_facts.tiles(report))
        if variations := fix_facts.variations(report):
            ui.panel("soft", variations)
        _offer_model(report, run_id, place)
    if report.warnings:
        ui.panel("warnings", report.warnings)
    views: dict[str, Callable[[], None]] = {"What was tried": partial(_attempts, report)}
    if report.out:
        views["How to load it"] = partial(_code, report)
    if report.curve:
        views["Speed against error"] = partial(_curve, report, place, retry)
    if report.layers:
        views["Layers"] = partial(_layers, report, place)
    chosen = st.segmented_control(
        "View", views, default=next(iter(views)), required=True, key=f"fix view {place}", label_visibility="collapsed"
    )
    views[chosen]()


def _offer_model(report: FixReport, run_id: str, place: str) -> None:
    files = [Path(file) for file in report.files]
    key = f"fixed-{files[0].parent.name}"
    with st.container(horizontal=True, vertical_alignment="center"):
        exports.model("Download the fixed model", files, files[0].stem, key=f"fixed {place}", type="primary")
        if st.button(
            "Profile it and compare",
            key=f"profile fixed {place}",
            disabled=progress.running(key),
            help="Profiles the fixed model under the settings that were chosen.",
        ):
            progress.begin_as(key, "Profiling the fixed model", partial(tasks.profile_fixed, report))
    if fixed_run_id := progress.outcome(key, place):
        jobs.forget(key)
        routes.go("Compare", runs=[run_id, fixed_run_id])


def _attempts(report: FixReport) -> None:
    ui.panel("table", fix_facts.attempt_rows(report))
    if others := fix_facts.other_attempts(report):
        with st.expander("What else was looked at", expanded=not report.kept, type="compact"):
            ui.panel("message", "\n".join(others))


def _code(report: FixReport) -> None:
    ui.panel("soft", f"{fix_facts.settings(report)}.")
    st.code(report.code(Path(report.files[0]).name), "python")


def _curve(report: FixReport, place: str, retry: Callable[[float], None]) -> None:
    key = f"fix point {place} {report.elapsed_s}"  # Each trial has a choice of its own.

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
            retry(budget)


def _layers(report: FixReport, place: str) -> None:
    ui.chart(fix_layers, fix_layers.draw(report), f"fix layers {place}")
    st.dataframe(fix_tables.layers(report), hide_index=True, column_config=_LAYER_COLUMNS, height=320)
