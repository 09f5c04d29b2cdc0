"""A run's tabs of charts and tables, which share one selection."""

from collections.abc import Callable
from typing import Any

import streamlit as st

from rooflight import units
from rooflight.api.runs import OpenedRun
from rooflight.reporting import calls, facts, reproduce, source_view, tiles
from rooflight.reporting.blocks import Block, DisplayOptions, View
from rooflight.reporting.charts import bandwidth, latency, memory, outline, roofline, sizes, time, timeline, treemap
from rooflight.reporting.charts.catalogue import Chart
from rooflight.reporting.memory_view import memory_panel
from rooflight_app.workbench import routes, selection
from rooflight_app.workbench.opened import view_of
from rooflight_app.workbench.parts import display_controls, graph_tab, kernel_table, op_detail, ui

Point = dict[str, Any]
_FILTERED_TABS = ("Ops", "Modules", "Timeline")
_GROUPED_CHARTS = (time, bandwidth, roofline)


@st.fragment
def show(opened: OpenedRun) -> None:
    screens: dict[str, Callable[[View], None]] = {
        "Ops": _ops,
        "Modules": _modules,
        "Source": lambda _: _source(opened),
        "Graph": lambda _: graph_tab.show(opened),
        "Timeline": _timeline,
        "Latency": _latency,
        "Memory": _memory,
        "Run details": _details,
    }
    name, tab = routes.tabs("view", list(screens))
    with tab, ui.failures():
        display_options = (
            display_controls.show(opened, grouped=name == "Ops") if name in _FILTERED_TABS else DisplayOptions()
        )
        _selection_bar(opened)
        screens[name](view_of(opened, display_options))
    with st.container(gap="xsmall"):
        ui.panel("section", "Reproduce this run")
        st.code(reproduce.command(opened.run), language=None, wrap_lines=True)
        st.code(reproduce.python_call(opened.run), wrap_lines=True)
    op_detail.show_if_open(opened)


def _selection_bar(opened: OpenedRun) -> None:
    # The container is always there, or the charts and the table below it would move, and lose their zoom and sort.
    with st.container(horizontal=True, vertical_alignment="center", wrap=False, gap="xsmall"):
        if selected := selection.current(opened.analysis):
            name = selected.block.group.name if selected.whole else selected.member.label
            ui.panel("selected", name)
            st.button("Show detail", on_click=selection.open_detail, size="small")
            st.button("Clear selection", on_click=selection.clear, size="small")


def _chart(kind: Chart[View], view: View, find: Callable[[Point], Block | None]) -> None:
    figure = kind.draw(view)
    if selected := selection.current(view.analysis):
        outline.selected(figure, view, selected.kernels, grouped=kind in _GROUPED_CHARTS)
    ui.chart(kind, figure, selection.widget_key(kind.TITLE), lambda point: selection.select(find(point)))


def _index(point: Point) -> int | None:
    index = point.get("customdata")
    return index if isinstance(index, int) else None


def _ops(view: View) -> None:
    def find(point: Point) -> Block | None:
        return next((block for block in view.blocks if block.members[0].index == _index(point)), None)

    if not view.kernels:
        ui.panel("empty", "No kernel matches", "Clear the search or the verdict filter.")
        return
    for kind, column in zip((time, bandwidth), st.columns(2, gap="medium"), strict=True):
        with column:
            _chart(kind, view, find)
    if view.analysis.run.pacing:
        ui.panel("message", calls.PACED_VERDICTS)
    for estimate in facts.estimates(view.analysis):
        ui.panel("message", estimate)
    _chart(roofline, view, find)
    kernel_table.show(view)


def _source(opened: OpenedRun) -> None:
    def picked() -> None:
        selection.select(lines.get(st.session_state[key]))

    blocks = view_of(opened, DisplayOptions(by="line")).blocks
    lines = {f"{units.percent(each.group.share)} · {each.group.name} {each.code}": each for each in blocks if each.line}
    if lines:
        ui.panel("section", source_view.TITLE, source_view.HOW_TO_READ)
        key = selection.widget_key("line")
        st.selectbox(
            "Line",
            list(lines),
            None,
            key=key,
            on_change=picked,
            placeholder="Open a line's kernels",
            label_visibility="collapsed",
        )
    st.html(str(source_view.source_panel(opened.analysis)))


def _modules(view: View) -> None:
    _chart(
        treemap,
        view,
        lambda point: next((t.block for t in treemap.tiles(view) if t.leaf and t.id == point.get("id")), None),
    )


def _one_kernel(view: View, point: Point) -> Block | None:
    index = _index(point)
    return None if index is None else view.alone(index)


def _timeline(view: View) -> None:
    _chart(timeline, view, lambda point: _one_kernel(view, point))
    if off_device := facts.off_device(view.analysis):
        ui.panel("section", "Host-device copies and CPU fallbacks", "Work that left the device, slowest first.")
        st.dataframe(off_device, hide_index=True)


def _latency(view: View) -> None:
    ui.panel("tiles", tiles.latency(view.analysis))
    ui.chart(latency, latency.draw(view), "latency")
    run = view.analysis.run
    if trials := calls.trial_rows(run):
        ui.panel("section", calls.TRIALS_TITLE, calls.HOW_TO_READ_TRIALS)
        st.dataframe(facts.without_empty_columns(trials), hide_index=True)
    if rows := calls.size_rows(run):
        ui.chart(sizes, sizes.draw(view), "sizes")
        ui.panel("message", calls.size_summary(run))
        st.dataframe(rows, hide_index=True)


def _memory(view: View) -> None:
    st.html(str(memory_panel(view.analysis)))
    _chart(memory, view, lambda point: _one_kernel(view, point))


def _details(view: View) -> None:
    columns = st.columns(2)
    for number, (topic, pairs) in enumerate(facts.sections(view.analysis).items()):
        with columns[number % 2], st.container(border=True, gap="xsmall"):
            ui.panel("section", topic)
            ui.panel("facts", pairs)
    for topic, rows in (
        ("Patterns", facts.patterns(view.analysis)),
        ("Inputs", facts.inputs(view.analysis.run.inputs)),
        ("Outputs", facts.outputs(view.analysis)),
    ):
        if rows:
            ui.panel("section", topic)
            st.dataframe(rows, hide_index=True)
