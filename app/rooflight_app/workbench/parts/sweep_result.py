"""A sweep, laid out on a page."""

from typing import Any

import streamlit as st

from rooflight import units
from rooflight.api.types import Sweep
from rooflight.reporting import cells, tables
from rooflight.reporting.charts import curves, front, matrix
from rooflight_app.workbench.parts import ui

_HEADINGS: dict[str, Any] = {
    "name": "Cell",
    "latency_ms": st.column_config.NumberColumn("Latency (ms)", format="%.3f"),
    "output_error": st.column_config.NumberColumn("Output error", format="%.2g"),
    "peak_memory_bytes": st.column_config.NumberColumn("Peak memory", format="bytes"),
    "on_front": "Pareto-optimal",
    "run": st.column_config.LinkColumn("Result", display_text="Open"),
}


def show(result: Sweep) -> None:
    ui.panel("headline", cells.headline(result))
    ui.chart(matrix, matrix.draw(result), "matrix")
    ui.panel("remarks", cells.truths(result), cells.failures(result))
    if result.warnings:
        ui.panel("warnings", result.warnings)
    if choices := list(curves.series(result)):
        which = st.selectbox("Curves for", choices, width=400) if len(choices) > 1 else None
        ui.chart(curves, curves.draw(result, which), "curves")
    ui.chart(front, front.draw(result), "front")
    table = tables.cells(result)
    table["run"] = "results?run=" + table["run"]
    st.dataframe(table[list(_HEADINGS)], hide_index=True, column_config=_HEADINGS, placeholder=units.UNKNOWN)
