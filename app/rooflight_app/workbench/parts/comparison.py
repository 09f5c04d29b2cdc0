"""A comparison, laid out on a page."""

from string import ascii_uppercase

import streamlit as st

from rooflight import units
from rooflight.comparing.results import Comparison
from rooflight.views import facts, tables
from rooflight.views.charts import standings, waterfall
from rooflight_app.workbench import routes
from rooflight_app.workbench.parts import ui

_HEADINGS = {
    "block": st.column_config.TextColumn("Block", width=260),
    "run": "Run",
    "time_ms": st.column_config.NumberColumn("Time (ms)", format="%.3f"),
    "delta_ms": st.column_config.NumberColumn("Against A (ms)", format="%+.3f"),
    "kernels": "Kernels",
    "ops": st.column_config.TextColumn("Ops", width=280),
    "providers": "Ran on",
    "compute_dtypes": "Computed in",
}


def show(comparison: Comparison) -> None:
    with st.container(border=True):
        ui.panel("comparison", comparison)
        ui.chart(standings, standings.draw(comparison), "standings")
    for first in range(0, len(comparison.names), 2):
        for number, column in zip(range(first, len(comparison.names)), st.columns(2), strict=False):
            with column, st.container(border=True, height="stretch", gap="xsmall"):
                _side(comparison, number)
    if comparison.differences or comparison.warnings:
        ui.panel("remarks", comparison.differences, comparison.warnings)
    others = comparison.names[1:]
    name = st.selectbox("Set against A", others, width=400) if len(others) > 1 else others[0]
    ui.chart(waterfall, waterfall.draw(comparison, comparison.names.index(name)), "waterfall")
    ui.panel("section", "Block by block", "The same work in every run, however each one fused it.")
    st.dataframe(tables.aligned(comparison), hide_index=True, column_config=_HEADINGS, placeholder=units.UNKNOWN)


def _side(comparison: Comparison, number: int) -> None:
    analysis = comparison.analyses[number]
    run = analysis.run
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        ui.panel("section", f"{ascii_uppercase[number]}: {facts.title(run)}")
        routes.link("Results", "Open", run=run.id)
    ui.panel("chip_row", facts.chips(run), run.provider.caveats)
    ui.panel("phase", facts.headline_tiles(analysis)[1:], analysis.bound_shares)
    if analysis.dtype_truth:
        ui.panel("soft", analysis.dtype_truth)
