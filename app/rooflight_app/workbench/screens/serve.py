"""Serve: a model's throughput under load, or a decoder's whole answer; or else one stored result."""

import streamlit as st

from rooflight_app.workbench import routes
from rooflight_app.workbench.parts import serving_forms, stored_result, ui

_MODES = {
    "Throughput": (serving_forms.throughput, "Which batch, threads and concurrency give the most items a second?"),
    "Generate": (
        serving_forms.generate,
        "What does a decoder's whole answer cost, and is a smaller dtype good enough?",
    ),
}


def show() -> None:
    if result_id := st.query_params.get("result"):
        stored_result.show(result_id)
        return
    ui.panel("heading", "Serve")
    mode, tab = routes.tabs("mode", list(_MODES))
    form, question = _MODES[mode]
    with tab, ui.failures():
        ui.panel("soft", question)
        form()
