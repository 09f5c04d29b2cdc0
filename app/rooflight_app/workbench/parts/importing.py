"""The forms that open run files and traces which were recorded elsewhere."""

from functools import partial

import streamlit as st

from rooflight.api import history, models
from rooflight_app.workbench import routes, tasks
from rooflight_app.workbench.controls import label
from rooflight_app.workbench.parts import progress, ui, uploads

_FORM = "Import"
_KINDS = "A profile from ONNX Runtime or trtexec, benchmark_app's counters, or Ascend's op_summary or kernel_details."


def run_file() -> None:
    ui.panel("section", "Open a run file", "From another machine. It needs no model and no runtime.")
    file = st.file_uploader("Run file", key="run-file", label_visibility="collapsed")
    if file:
        routes.go("Results", run=history.add_run_file(file.getvalue(), file.name))


def trace() -> None:
    ui.panel("section", "Import a trace", _KINDS)
    file = st.file_uploader("Trace", key="trace", label_visibility="collapsed")
    if not file:
        progress.follow(_FORM, None)
        return
    model = _traced_model(file.file_id)
    with st.container(horizontal=True):
        dram_gbps, gflops = (
            st.number_input(label(flag), 0.001, value=None, placeholder="That machine's", key=f"{flag} {file.file_id}")
            for flag in ("--dram-gbps", "--gflops")
        )
    running = progress.follow(_FORM, (file.file_id, model, dram_gbps, gflops))
    if not running and uploads.button_after_uploads("Import"):
        path = models.store_uploaded_file(file.name, file.getbuffer(), file.file_id)
        steps = partial(tasks.import_trace, path, model or None, dram_gbps, gflops)
        progress.begin(_FORM, f"Importing {file.name}", steps)


def _traced_model(trace_id: str) -> str:
    """Returns the model that was uploaded for this trace, and never an earlier trace's."""
    key = f"model of {trace_id}"

    def receive(files: uploads.Files) -> None:
        st.session_state[key] = models.store_uploaded_model(files, st.session_state.get(key, ""))

    uploads.drop_zone(
        key, f"{label('--model')}, if you have it. Without it, some bytes and FLOPs are unknown.", receive
    )
    model: str = st.session_state.get(key, "")
    if model:
        uploads.attached(key, models.uploaded_names(model), lambda: st.session_state.pop(key))
    return model
