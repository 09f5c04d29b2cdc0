"""History: every stored run, and the forms that open runs and traces from elsewhere."""

import pandas as pd
import streamlit as st

from rooflight import units
from rooflight.api import history
from rooflight.api.types import Entry
from rooflight_app.workbench import routes
from rooflight_app.workbench.opened import local_time, open_run
from rooflight_app.workbench.parts import exports, importing, ui


def show() -> None:
    ui.panel("heading", "History")
    if entries := history.list_runs():
        _runs(entries)
    else:
        ui.panel("empty", "No runs yet", "Every run that you profile is kept here.")
    left, right = st.columns(2)
    with left, st.container(border=True, height="stretch"), ui.failures():
        importing.run_file()
    with right, st.container(border=True, height="stretch"), ui.failures():
        importing.trace()


def _runs(entries: list[Entry]) -> None:
    actions = st.container(horizontal=True, vertical_alignment="center")
    table = pd.DataFrame(
        {
            "Model": [entry.model or entry.id for entry in entries],
            "Name": [str(entry.problem or entry.label) for entry in entries],
            "First input": [entry.first_input for entry in entries],
            "Provider": [entry.provider for entry in entries],
            "Dtype": [entry.dtype for entry in entries],
            "Latency (ms)": pd.Series([entry.latency_ms for entry in entries], dtype=float),
            "When": [local_time(entry) for entry in entries],
        }
    )
    event = st.dataframe(
        table,
        key=f"runs {hash(tuple(entry.id for entry in entries))}",  # Rows must not stay ticked when they shift.
        hide_index=True,
        placeholder=units.UNKNOWN,
        column_config={"Latency (ms)": st.column_config.NumberColumn(format="%.2f")},
        on_select="rerun",
        selection_default={"selection": {"rows": [0]}},
    )
    with actions:
        _actions([entries[row] for row in sorted(event.selection.rows)])


def _actions(chosen: list[Entry]) -> None:
    readable = [entry for entry in chosen if not entry.problem]
    one = readable[0] if len(readable) == len(chosen) == 1 else None
    if st.button("Open", type="primary", disabled=not one) and one:
        routes.go("Results", run=one.id)
    if st.button("Compare", icon=":material/compare_arrows:", disabled=len(readable) < 2):
        routes.go("Compare", runs=[entry.id for entry in reversed(readable)])
    if st.button("Rename", icon=":material/edit:", disabled=not one) and one:
        _rename(one)
    if one:
        with ui.failures():
            exports.menu(open_run(one.id))
    if st.button("Delete", icon=":material/delete:", disabled=not chosen):
        _delete(chosen)
    ui.panel("soft", f"{len(chosen)} ticked. Tick two or more to compare them.")


@st.dialog("Rename the run")
def _rename(entry: Entry) -> None:
    with st.form("rename", border=False), ui.failures():
        label = st.text_input("Name", entry.label, placeholder=entry.model, max_chars=200)
        if st.form_submit_button("Save", type="primary"):
            history.rename(entry.id, label)
            st.rerun()


@st.dialog("Delete permanently?")
def _delete(chosen: list[Entry]) -> None:
    ui.panel("soft", ", ".join(entry.label or entry.model or entry.id for entry in chosen[:20]))
    with ui.failures():
        if st.button(f"Delete {units.count(len(chosen), 'run')}", type="primary"):
            for entry in chosen:
                history.delete(entry.id)
            routes.remember("run", None)
            st.rerun()
