"""The graph view, as a Streamlit component that shares its selection with the charts."""

from typing import Any

import streamlit as st

from rooflight.api.runs import OpenedRun
from rooflight.reporting import graph_view
from rooflight.reporting.blocks import View
from rooflight_app.workbench.parts import op_detail, ui

# Streamlit calls this again whenever the data changes. The graph is kept, so that its open module stays open.
_COMPONENT = """
export default function ({ data, parentElement: host, setTriggerValue }) {
  if (host.graphId !== data.id) {
    host.querySelector(".rg")?.remove();
    host.graph = mountGraph(host, data.graph, (kernels, name) => host.send("picked", { kernels, name }));
    host.graphId = data.id;
  }
  host.send = setTriggerValue;
  host.graph.select(data.selected);
}
"""
_KEY = "graph"


def show(opened: OpenedRun) -> None:
    def picked() -> None:
        if choice := st.session_state[_KEY].get("picked"):
            view = View(opened.analysis)
            op_detail.select(view, graph_view.selected_block(view, choice["name"], choice["kernels"]))

    ui.panel("section", graph_view.TITLE, graph_view.HOW_TO_READ)
    component = st.components.v2.component(
        "rooflight_graph", css=graph_view.asset("graph.css"), js=graph_view.renderer() + _COMPONENT
    )
    data = {"id": opened.run.id, "graph": _graph(opened.run.id, opened), "selected": _selected(opened)}
    component(key=_KEY, data=data, on_picked_change=picked)


def _selected(opened: OpenedRun) -> list[int]:
    run_id, block = st.session_state.get("selected", (None, None))
    return list(block.group.kernels) if run_id == opened.run.id else []


@st.cache_resource(max_entries=4, show_spinner=False)
def _graph(run_id: str, _opened: OpenedRun) -> dict[str, Any]:
    return graph_view.graph_data(_opened.analysis)
