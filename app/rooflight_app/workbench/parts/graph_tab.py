"""The graph view, as a Streamlit component that shares its selection with the charts."""

from functools import lru_cache
from typing import Any

import streamlit as st

from rooflight.api.runs import OpenedRun
from rooflight.api.types import FixReport
from rooflight.reporting import graph_view
from rooflight_app.workbench import selection
from rooflight_app.workbench.parts import findings, ui

# Streamlit calls this again whenever the data changes. The graph is kept, so that its open module stays open.
_COMPONENT = """
export default function ({ data, parentElement: host, setTriggerValue }) {
  if (host.graphId !== data.id) {
    const place = host.graph?.close();
    host.graph = mountGraph(host, data.graph, (kernels, name) => host.send("picked", { kernels, name }), place);
    host.graphId = data.id;
  }
  host.send = setTriggerValue;
  host.graph.select(data.selected);
}
"""
_KEY = "graph"
_Errors = tuple[tuple[str, float], ...]  # It holds the name and the quantization error of each node.


def show(opened: OpenedRun) -> None:
    def picked() -> None:
        if choice := st.session_state[_KEY].get("picked"):
            selection.select_kernels(opened.analysis, choice["name"], choice["kernels"])

    ui.panel("section", graph_view.TITLE, graph_view.HOW_TO_READ)
    errors, selected = _layer_errors(opened), selection.current(opened.analysis)
    data = {
        "id": f"{opened.run.id} {hash(errors)}",
        "graph": _graph(opened, errors),
        "selected": selected.kernels if selected else (),
    }
    component = st.components.v2.component(
        "rooflight_graph", css=graph_view.asset("graph.css"), js=graph_view.renderer() + _COMPONENT
    )
    component(key=_KEY, data=data, on_picked_change=picked)


def _layer_errors(opened: OpenedRun) -> _Errors:
    """Returns the errors that the last fix of this run measured, for the recipe that the user chooses."""
    fix = findings.last_fix(opened)
    if fix is None:
        return ()
    report = fix.value
    assert isinstance(report, FixReport)
    recipes = list(dict.fromkeys(layer.recipe for layer in report.layers if layer.error is not None))
    if not recipes:
        return ()
    recipe = st.selectbox("Recipe for the quantization error", recipes, width=280)
    chosen = (layer for layer in report.layers if layer.recipe == recipe)
    return tuple((layer.name, layer.error) for layer in chosen if layer.error is not None)


@lru_cache(maxsize=4)
def _graph(opened: OpenedRun, errors: _Errors) -> dict[str, Any]:
    return graph_view.graph_data(opened.analysis, dict(errors))
