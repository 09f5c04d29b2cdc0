"""A comparison, laid out on a page."""

from string import ascii_uppercase

import streamlit as st

from rooflight import units
from rooflight.api.types import Comparison
from rooflight.reporting import facts, tables, tiles
from rooflight.reporting.charts import standings, waterfall
from rooflight_app.workbench import routes
from rooflight_app.workbench.parts import ui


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
    name = st.selectbox("Compare with A", others, width=400) if len(others) > 1 else others[0]
    side = comparison.names.index(name)
    ui.chart(waterfall, waterfall.draw(comparison, side), "waterfall")
    ui.panel("section", "Block by block", "The same work in every run, however each one fused it.")
    table = tables.side_by_side(comparison, side)
    formats = {
        name: st.column_config.NumberColumn(format="%+.3f" if "Change" in name else "%.3f")
        for name in table.columns[1:4]
    }
    st.dataframe(table, hide_index=True, column_config=formats, placeholder=units.UNKNOWN)


def _side(comparison: Comparison, number: int) -> None:
    analysis = comparison.analyses[number]
    run = analysis.run
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        ui.panel("section", f"{ascii_uppercase[number]}: {facts.title(run)}")
        routes.link("Results", "Open", run=run.id)
    ui.panel("chip_row", facts.chips(run), run.provider.caveats)
    ui.panel("phase", tiles.headline(analysis)[1:], analysis.category_shares)
    if analysis.dtype_truth:
        ui.panel("soft", analysis.dtype_truth)
