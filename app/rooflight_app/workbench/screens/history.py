"""History: every stored run and result, and the forms that open runs and traces from elsewhere."""

from collections.abc import Sequence

import streamlit as st

from rooflight import units
from rooflight.api import history, results
from rooflight.api.types import Entry, ResultEntry
from rooflight.limits import TRASH_DAYS
from rooflight_app.workbench import routes
from rooflight_app.workbench.opened import caption, open_run
from rooflight_app.workbench.parts import exports, history_table, importing, ui
from rooflight_app.workbench.parts.history_table import Listed

_MAX_NAMED = 20


def show() -> None:
    ui.panel("heading", "History")
    lists = {"Runs": _runs, "Results": _results}
    name, tab = routes.tabs("list", list(lists))
    with tab, ui.failures():
        with st.container():
            _offer_undo()
        lists[name]()
    left, right = st.columns(2)
    with left, st.container(border=True, height="stretch"), ui.failures():
        importing.run_file()
    with right, st.container(border=True, height="stretch"), ui.failures():
        importing.trace()


def _runs() -> None:
    entries = history.list_runs()
    if not entries:
        ui.panel("empty", "No runs yet", "Every run that you profile is kept here.")
        return
    actions = st.container(horizontal=True, vertical_alignment="center")
    ticked = history_table.runs(entries)
    one = _only_readable(ticked)
    with actions:
        if st.button("Open", type="primary", disabled=not one) and one:
            _leave_for("Results", run=one.id)
        comparable = len(ticked) > 1 and not any(entry.problem for entry in ticked)
        if st.button("Compare", icon=":material/compare_arrows:", disabled=not comparable) and comparable:
            _leave_for("Compare", runs=[entry.id for entry in reversed(ticked)])
        _rename_and_delete(ticked, "run")
        if one:
            with ui.failures():
                exports.run_menu(open_run(one.id))
        ui.panel("soft", f"{len(ticked)} ticked. Tick one to open it, or two or more to compare them.")


def _results() -> None:
    entries = results.list_results()
    if not entries:
        ui.panel(
            "empty", "No results yet", "Whatever you measure besides a profile, such as a sweep or a fix, is kept here."
        )
        return
    actions = st.container(horizontal=True, vertical_alignment="center")
    ticked = history_table.results(entries)
    one = _only_readable(ticked)
    with actions:
        if st.button("Open", type="primary", disabled=not one) and one:
            _leave_for(routes.page_of_result(one.kind), result=one.id)
        _rename_and_delete(ticked, "result")
        if one:
            with ui.failures():
                exports.result_menu(results.open_result(one.id))
        ui.panel("soft", f"{len(ticked)} ticked. These are comparisons, sweeps, fixes and all other results.")
    if one:
        ui.panel("soft", one.headline)


def _only_readable(ticked: Sequence[Listed]) -> Listed | None:
    """Returns the ticked entry, if there is exactly one and it opens."""
    return ticked[0] if len(ticked) == 1 and not ticked[0].problem else None


def _leave_for(page: str, **query: str | list[str]) -> None:
    history_table.untick_all()
    routes.go(page, **query)


def _rename_and_delete(ticked: Sequence[Listed], noun: str) -> None:
    one = _only_readable(ticked)
    if st.button("Rename", icon=":material/edit:", disabled=not one) and one:
        _rename(one)
    if st.button("Delete", icon=":material/delete:", disabled=not ticked) and ticked:
        _delete(ticked, noun)


@st.dialog("Rename")
def _rename(entry: Entry | ResultEntry) -> None:
    ui.panel("soft", caption(entry))
    with st.form(f"rename {entry.id}", border=False), ui.failures():
        label = st.text_input("Name", entry.label, placeholder=entry.model, max_chars=200)
        if st.form_submit_button("Save", type="primary"):
            rename = history.rename if isinstance(entry, Entry) else results.rename
            rename(entry.id, label)
            st.rerun()


@st.dialog("Delete?")
def _delete(entries: Sequence[Entry | ResultEntry], noun: str) -> None:
    more = [f"and {len(entries) - _MAX_NAMED:,} more"] if len(entries) > _MAX_NAMED else []
    ui.panel("message", "\n".join([*map(caption, entries[:_MAX_NAMED]), *more]))
    ui.panel("soft", f"You can undo this here. For {TRASH_DAYS} days, a link to a deleted {noun} also restores it.")
    with ui.failures():
        if st.button(f"Delete {units.count(len(entries), noun)}", type="primary"):
            for entry in entries:
                history.delete(entry.id)
            history_table.untick_all()
            routes.update(deleted=[entry.id for entry in entries])
            st.rerun()


def _offer_undo() -> None:
    deleted = list(filter(history.can_restore, dict.fromkeys(st.query_params.get_all("deleted"))))
    if not deleted:
        return
    noun = "result" if results.is_result_id(deleted[0]) else "run"
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        ui.panel("message", f"Deleted {units.count(len(deleted), noun)}.")
        if st.button("Undo", icon=":material/undo:"):
            for stored_id in deleted:
                history.restore(stored_id)
            routes.update(deleted=None)
            st.rerun()
