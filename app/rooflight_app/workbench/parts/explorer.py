"""A run's charts and table, with the controls that group, filter and select in them."""

from collections.abc import Callable
from typing import Any

import streamlit as st

from rooflight import units
from rooflight.api.runs import OpenedRun
from rooflight.api.types import Grouping
from rooflight.reporting import facts, reproduce, source_view, tables, tiles
from rooflight.reporting.blocks import Block, Lens, View
from rooflight.reporting.charts import bandwidth, latency, memory, roofline, time, timeline, treemap
from rooflight.reporting.charts.catalogue import Chart
from rooflight.reporting.memory_view import memory_panel
from rooflight.reporting.palette import COLOURS
from rooflight_app.workbench.opened import view_of
from rooflight_app.workbench.parts import graph_tab, op_detail, ui

Point = dict[str, Any]
_ROWS = {12: "Top 12", 40: "Top 40", 150: "Top 150"}
_GROUPINGS: dict[Grouping, str] = {
    "pattern": "Pattern",
    "op": "Op type",
    "module": "Module",
    "line": "Line",
    "kernel": "Kernel",
}
_SECOND_COLUMNS: dict[Grouping, str] = {"module": "Class", "line": "Code", "kernel": "Shapes"}
_COLUMNS = {
    "Shapes": st.column_config.TextColumn(width=270),
    "Code": st.column_config.TextColumn(width=320),
    "Name": st.column_config.TextColumn(width=290),
    "Op": st.column_config.TextColumn(width=130),
    "Time (ms)": st.column_config.NumberColumn(format="%.3f"),
    "Share": st.column_config.ProgressColumn(
        format="percent", min_value=0, max_value=1, step=0.001, width=110, color="gray"
    ),
    "Verdict": st.column_config.MultiselectColumn(options=list(COLOURS), color=list(COLOURS.values()), width=100),
    "% of peak": st.column_config.NumberColumn(format="percent", step=0.01, width=80),
    "GB/s": st.column_config.NumberColumn(format="%.2f", width=72),
    "MB": st.column_config.NumberColumn(format="%,.3f", width=76),
    "MFLOP": st.column_config.NumberColumn(format="%,.2f", width=80),
}


@st.fragment
def show(opened: OpenedRun) -> None:
    screens: dict[str, Callable[[View], None]] = {
        "Ops": _ops,
        "Modules": _modules,
        "Source": lambda view: _source(opened, view),
        "Graph": lambda _: graph_tab.show(opened),
        "Timeline": _timeline,
        "Latency": _latency,
        "Memory": _memory,
        "Run details": _details,
    }
    tabs = st.tabs(list(screens), key="view", bind="query-params")
    for tab, screen in zip(tabs, screens.values(), strict=True):
        if tab.open:
            with tab, ui.failures():
                lens = _controls(opened, grouped=screen is _ops) if screen in (_ops, _modules, _timeline) else Lens()
                screen(view_of(opened, lens))
    with st.container(gap="xsmall"):
        ui.panel("section", "Reproduce this run")
        st.code(reproduce.command(opened.run), language=None, wrap_lines=True)
        st.code(reproduce.python_call(opened.run), wrap_lines=True)
    op_detail.show_if_selected(opened)


def _controls(opened: OpenedRun, grouped: bool) -> Lens:
    unlabelled: dict[str, Any] = {"label_visibility": "collapsed", "persist_state": "session"}
    with st.container(horizontal=True, vertical_alignment="center"):
        by = st.segmented_control(
            "Group by",
            list(_GROUPINGS),
            default="pattern",
            required=True,
            key="by",
            disabled=not grouped,
            format_func=_GROUPINGS.__getitem__,
            **unlabelled,
        )
        depth = _depth(opened) if grouped and by == "module" else None
        rows = st.selectbox("Rows", list(_ROWS), format_func=_ROWS.__getitem__, key="rows", width=110, **unlabelled)
        categories = st.multiselect(
            "Verdicts", list(COLOURS), key="categories", placeholder="All verdicts", width=210, wrap=False, **unlabelled
        )
        search = st.text_input(
            "Search",
            key="search",
            placeholder="Search names and ops",
            icon=":material/search:",
            live="300ms",
            **unlabelled,
        )
        highlight = st.toggle("Highlight bandwidth-bound", key="highlight", persist_state="session")
    return Lens(by, search or "", tuple(categories), highlight, rows, depth)


def _depth(opened: OpenedRun) -> int | None:
    deepest = max((result.module.count("/") for result in opened.analysis.kernels), default=0)
    depths = {"Any depth": None} | {f"Depth {depth}": depth for depth in range(1, deepest + 1)}
    return depths[st.selectbox("Depth", list(depths), key="depth", width=125, label_visibility="collapsed")]


def _chart(kind: Chart[View], view: View, find: Callable[[Point], Block | None]) -> None:
    key = f"{kind.TITLE} {op_detail.selection_number()}"
    ui.chart(kind, kind.draw(view), key, lambda point: op_detail.select(view, find(point)))


def _index(point: Point) -> int | None:
    index = point.get("customdata")
    return index if isinstance(index, int) else None


def _ops(view: View) -> None:
    def find(point: Point) -> Block | None:
        return next((block for block in view.blocks if block.members[0].index == _index(point)), None)

    def picked() -> None:
        for row, _ in st.session_state[key]["selection"]["cells"]:
            op_detail.select(view, view.blocks[row])

    if not view.kernels:
        ui.panel("empty", "No kernel matches", "Clear the search or the verdict filter.")
        return
    for kind, column in zip((time, bandwidth), st.columns(2, gap="medium"), strict=True):
        with column:
            _chart(kind, view, find)
    for estimate in facts.estimates(view.analysis):
        ui.panel("message", estimate)
    _chart(roofline, view, find)
    shown = f"{len(view.kernels):,} of {units.count(len(view.analysis.kernels), 'kernel')}"
    ui.panel("section", "Kernels", f"{shown}. Click a heading to sort; click a row, a bar or a point for its detail.")
    key = f"table {op_detail.selection_number()}"
    table = tables.sortable(view.blocks)
    st.dataframe(
        table.assign(Verdict=table["Verdict"].str.split()),
        key=key,
        hide_index=True,
        column_config=_COLUMNS,
        column_order=_column_order(list(table.columns), view.lens.by),
        placeholder=units.UNKNOWN,
        on_select=picked,
        selection_mode="single-cell",
    )


def _column_order(columns: list[str], by: Grouping) -> list[str]:
    """Moves the column that says most about a row's name next to it."""
    second = _SECOND_COLUMNS.get(by)
    return sorted(columns, key=lambda name: name not in ("Name", second))


def _source(opened: OpenedRun, view: View) -> None:
    def picked() -> None:
        op_detail.select(view, lines.get(st.session_state[key]))

    blocks = view_of(opened, Lens(by="line")).blocks
    lines = {f"{units.percent(each.group.share)} · {each.group.name} {each.code}": each for each in blocks if each.line}
    if lines:
        ui.panel("section", source_view.TITLE, source_view.HOW_TO_READ)
        key = f"line {op_detail.selection_number()}"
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
