"""Compare: stored runs, providers and dtypes measured now, or a whole sweep; or else one stored result."""

from functools import lru_cache

import streamlit as st

from rooflight.api import comparing, history, results
from rooflight.api.runs import OpenedRun
from rooflight.api.types import Comparison, Entry
from rooflight.errors import RooflightError
from rooflight_app.workbench import routes
from rooflight_app.workbench.opened import distinct_captions, open_run
from rooflight_app.workbench.parts import (
    comparison,
    deleted,
    exports,
    race_form,
    stored_result,
    sweep_form,
    ui,
)


def show() -> None:
    if result_id := st.query_params.get("result"):
        stored_result.show(result_id)
        return
    ui.panel("heading", "Compare")
    modes = {"Stored runs": _stored_runs, "Measure now": race_form.show, "Sweep": sweep_form.show}
    mode, tab = routes.tabs("mode", list(modes))
    with tab, ui.failures():
        modes[mode]()


def _stored_runs() -> None:
    entries = {entry.id: entry for entry in history.list_runs() if not entry.problem}
    asked = list(dict.fromkeys(st.query_params.get_all("runs")))
    if len(entries) < 2 and not asked:
        ui.panel("empty", "Fewer than two runs are stored", "Profile another, or compare two under Measure now.")
        return
    row = st.container(horizontal=True, vertical_alignment="bottom", wrap=False)
    with row:
        _choose_runs(entries, [run_id for run_id in asked if run_id in entries])
    runs = []
    for run_id in asked:
        try:
            runs.append(open_run(run_id))
        except RooflightError as error:
            deleted.explain(run_id, error)
    if len(runs) < len(asked):
        return
    if len(runs) < 2:
        ui.panel("empty", "Choose two or more runs", "They may differ in provider, dtype, size or model.")
        return
    comparison.offer_race(runs, row)
    result = _compared(tuple(runs))
    if any(entry.id == result.id and not entry.problem for entry in results.list_results()):
        with row:
            exports.result_menu(results.open_result(result.id))
    comparison.show(result)


def _choose_runs(entries: dict[str, Entry], chosen: list[str]) -> None:
    captions = distinct_captions(entries.values())
    key = f"runs {chosen}"  # A new URL makes a new widget, which starts from that URL.
    st.multiselect(
        "Runs; the first is the baseline, A",
        list(entries),
        chosen,
        captions.__getitem__,
        key=key,
        on_change=lambda: routes.update(runs=st.session_state[key], side=None),
        select_all=False,
    )


@lru_cache(maxsize=2)
def _compared(runs: tuple[OpenedRun, ...]) -> Comparison:
    return comparing.compare_opened(runs)
