"""Compare: stored runs, providers and dtypes measured now, or a whole sweep."""

from functools import lru_cache, partial

import streamlit as st

from rooflight.api import comparing, history
from rooflight.api.runs import OpenedRun
from rooflight.api.types import Comparison, Entry
from rooflight_app.workbench import access, tasks
from rooflight_app.workbench.opened import caption, open_run
from rooflight_app.workbench.parts import comparison, progress, race_form, sweep_tab, ui


def show() -> None:
    ui.panel("heading", "Compare")
    modes = {"Stored runs": _stored, "Measure now": race_form.show, "Sweep": sweep_tab.show}
    for tab, mode in zip(st.tabs(list(modes), key="mode", bind="query-params"), modes.values(), strict=True):
        if tab.open:
            with tab, ui.failures():
                mode()


def _stored() -> None:
    entries = {entry.id: entry for entry in history.list_runs() if not entry.problem}
    if len(entries) < 2:
        ui.panel("empty", "Fewer than two runs are stored", "Profile another, or compare two under Measure now.")
        return
    row = st.container(horizontal=True, vertical_alignment="bottom", wrap=False)
    with row:
        captions = {run_id: caption(entry) for run_id, entry in entries.items()}
        label = "Runs; the first is the baseline, A"
        chosen = st.multiselect(
            label, list(entries), _default(entries), captions.__getitem__, key="compared", select_all=False
        )
    if len(chosen) < 2:
        ui.panel("empty", "Choose two or more runs", "They may differ in provider, dtype, size or model.")
        return
    st.query_params["runs"] = chosen
    runs, key = tuple(map(open_run, chosen)), f"race-{'-'.join(chosen)}"
    can_rerun = not any(access.why_not_rerun(each.run) for each in runs)
    if can_rerun and row.button("Measure again, interleaved", disabled=progress.running(key)):
        progress.begin_as(key, "Comparing", partial(tasks.compare, [each.run.spec for each in runs]))
    comparison.show(progress.outcome(key) or _compared(runs))


def _default(entries: dict[str, Entry]) -> list[str]:
    """Returns the URL's runs. A single one, or else the newest, is paired with the newest other run of its model."""
    asked = [run_id for run_id in dict.fromkeys(st.query_params.get_all("runs")) if run_id in entries]
    if len(asked) > 1:
        return asked
    chosen = entries[(asked or list(entries))[0]]
    others = [entry for entry in entries.values() if entry is not chosen]
    baseline = next((entry for entry in others if entry.model == chosen.model), others[0])
    return [baseline.id, chosen.id]


@lru_cache(maxsize=2)
def _compared(runs: tuple[OpenedRun, ...]) -> Comparison:
    return comparing.compare_opened(runs)
