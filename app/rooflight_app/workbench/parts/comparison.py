"""A comparison, laid out on a page."""

from collections.abc import Sequence
from functools import partial
from string import ascii_uppercase

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from rooflight import units
from rooflight.api.runs import OpenedRun
from rooflight.api.types import Comparison
from rooflight.reporting import facts, tables, tiles
from rooflight.reporting.charts import standings, waterfall
from rooflight_app.workbench import access, routes, tasks
from rooflight_app.workbench.parts import progress, ui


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
    side = _side_to_set_against_baseline(comparison)
    ui.chart(waterfall, waterfall.draw(comparison, side), "waterfall")
    ui.panel("section", "Block by block", "The same work in every run, however each one fused it.")
    table = tables.side_by_side(comparison, side)
    formats = {
        name: st.column_config.NumberColumn(format="%+.3f" if "Change" in name else "%.3f")
        for name in table.columns[1:4]
    }
    st.dataframe(table, hide_index=True, column_config=formats, placeholder=units.UNKNOWN)


def offer_race(runs: Sequence[OpenedRun], place: DeltaGenerator) -> None:
    """Puts a button in `place` that measures the runs' requests again, and opens the race when it has ended."""
    if any(access.why_not_rerun(each.run) for each in runs):
        return
    form = f"race-{'-'.join(each.run.id for each in runs)}"
    on_one_machine = len({each.run.spec.on for each in runs}) == 1
    label = "Measure again, interleaved" if on_one_machine else "Measure again, each on its machine"
    if place.button(label, disabled=progress.running(progress.key_in(form))):
        progress.begin(form, "Comparing", partial(tasks.race_again, [each.run for each in runs]))
    progress.follow(form, None)


def _side_to_set_against_baseline(comparison: Comparison) -> int:
    others = range(1, len(comparison.names))
    side = routes.one_of("side", others, 1)
    if len(others) > 1:
        name_of = comparison.names.__getitem__
        st.selectbox("Compare with A", others, format_func=name_of, width=400, **routes.bind("side", side, 1))
    return side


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
