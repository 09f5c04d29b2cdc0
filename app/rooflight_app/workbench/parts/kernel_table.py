"""The sortable table of a run's kernels, whose ticked row is the selection."""

import streamlit as st

from rooflight import units
from rooflight.api.types import Grouping
from rooflight.reporting import tables
from rooflight.reporting.blocks import View
from rooflight.reporting.palette import COLOURS
from rooflight.reporting.verdicts import SHORT_NAMES
from rooflight_app.workbench import selection
from rooflight_app.workbench.parts import ui

_SECOND_COLUMNS: dict[Grouping, str] = {"module": "Class", "line": "Code", "kernel": "Shapes"}
_PERCENT = "%.1f%%"  # Streamlit's "percent" format cuts digits off, where the rest of the page rounds them.
_COLUMNS = {
    "Shapes": st.column_config.TextColumn(width=270),
    "Code": st.column_config.TextColumn(width=320),
    "Name": st.column_config.TextColumn(width=290),
    "Op": st.column_config.TextColumn(width=130),
    "Time (ms)": st.column_config.NumberColumn(format="%.3f"),
    "Share": st.column_config.ProgressColumn(format=_PERCENT, min_value=0, max_value=100, width=110, color="gray"),
    "Verdict": st.column_config.MultiselectColumn(
        options=[SHORT_NAMES[category] for category in COLOURS], color=list(COLOURS.values()), width=105
    ),
    "% of peak": st.column_config.NumberColumn(format=_PERCENT, width=80),
    "GB/s": st.column_config.NumberColumn(format="%.2f", width=72),
    "MB": st.column_config.NumberColumn(format="%,.3f", width=76),
    "MFLOP": st.column_config.NumberColumn(format="%,.2f", width=80),
}


def show(view: View) -> None:
    def picked() -> None:
        rows = st.session_state[key]["selection"]["rows"]
        if rows == selected_rows:  # The browser also reports the ticks that it was told to show.
            return
        if rows:
            selection.select(view.blocks[rows[0]])
        else:
            selection.clear()

    shown = f"{len(view.kernels):,} of {units.count(len(view.analysis.kernels), 'kernel')}"
    hint = "Click a heading to sort. Tick a row, or click a bar or a point, for its detail."
    ui.panel("section", "Kernels", f"{shown}. {hint}")
    key = f"kernels {view.analysis.run.id} {view.display_options.by}"  # A new key would reset the sort.
    selected_rows = _selected_rows(view)
    st.session_state[key] = {"selection": {"rows": selected_rows}}
    table = tables.sortable(view.blocks)
    st.dataframe(
        table.assign(Verdict=table["Verdict"].map(lambda verdict: [verdict])),
        key=key,
        hide_index=True,
        column_config=_COLUMNS,
        column_order=_column_order(list(table.columns), view.display_options.by),
        placeholder=units.UNKNOWN,
        on_select=picked,
        selection_mode="single-row",  # Unlike a cell, a row is not selected by tabbing into the table.
    )


def _selected_rows(view: View) -> list[int]:
    selected = selection.current(view.analysis)
    if selected is None:
        return []
    return [row for row, block in enumerate(view.blocks) if selected.member.index in block.group.kernels]


def _column_order(columns: list[str], by: Grouping) -> list[str]:
    """Moves the column that says most about a row's name next to it."""
    second = _SECOND_COLUMNS.get(by)
    return sorted(columns, key=lambda name: name not in ("Name", second))
