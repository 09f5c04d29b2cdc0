"""The controls that group and filter a run's kernels. Their values are in the URL, so another run starts afresh."""

import streamlit as st

from rooflight.api.runs import OpenedRun
from rooflight.api.types import Grouping
from rooflight.reporting.blocks import DisplayOptions
from rooflight.reporting.palette import NAMES
from rooflight_app.workbench import routes

_DEFAULT = DisplayOptions()
_ROWS = (12, 40, 150)
_ANY_DEPTH = 0
_GROUPINGS: dict[Grouping, str] = {
    "pattern": "Pattern",
    "op": "Op type",
    "module": "Module",
    "line": "Line",
    "kernel": "Kernel",
}


def show(opened: OpenedRun, grouped: bool) -> DisplayOptions:
    """Shows the controls, and returns what the URL asks for. `grouped` says whether the tab can group."""
    by = routes.one_of("by", list(_GROUPINGS), _DEFAULT.by)
    rows = routes.one_of("rows", _ROWS, _DEFAULT.rows)
    categories = [category for category in NAMES if category in st.query_params.get_all("verdict")]
    search = st.query_params.get("search", "")
    highlight = routes.one_of("highlight", [True], False)
    with st.container(horizontal=True, vertical_alignment="center"):
        st.segmented_control(
            "Group by",
            list(_GROUPINGS),
            required=True,
            disabled=not grouped,
            format_func=_GROUPINGS.__getitem__,
            label_visibility="collapsed",
            **routes.bind("by", by, _DEFAULT.by),
        )
        depth = _depth(opened) if grouped and by == "module" else None
        st.selectbox(
            "Rows",
            _ROWS,
            format_func="Top {}".format,
            width=110,
            label_visibility="collapsed",
            **routes.bind("rows", rows, _DEFAULT.rows),
        )
        st.multiselect(
            "Verdicts",
            list(NAMES),
            format_func=NAMES.__getitem__,
            placeholder="All verdicts",
            width=210,
            wrap=False,
            label_visibility="collapsed",
            **routes.bind("verdict", categories),
        )
        st.text_input(
            "Search",
            placeholder="Search names and ops",
            icon=":material/search:",
            live="300ms",
            label_visibility="collapsed",
            **routes.bind("search", search, ""),
        )
        st.toggle("Highlight bandwidth-bound", **routes.bind("highlight", highlight, False))
    return DisplayOptions(by, search, tuple(categories), highlight, rows, depth)


def _depth(opened: OpenedRun) -> int | None:
    depths = range(max((result.module.count("/") for result in opened.analysis.kernels), default=0) + 1)
    depth = routes.one_of("depth", depths, _ANY_DEPTH)
    st.selectbox(
        "Depth",
        depths,
        format_func=lambda each: "Any depth" if each == _ANY_DEPTH else f"Depth {each}",
        width=125,
        label_visibility="collapsed",
        **routes.bind("depth", depth, _ANY_DEPTH),
    )
    return None if depth == _ANY_DEPTH else depth
