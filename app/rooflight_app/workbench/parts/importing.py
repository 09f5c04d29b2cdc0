"""The forms that open run files and traces which were recorded elsewhere."""

from functools import partial

import streamlit as st

from rooflight.api import history
from rooflight_app.workbench import routes, tasks
from rooflight_app.workbench.controls import label
from rooflight_app.workbench.parts import progress, ui, uploads


def run_file() -> None:
    ui.panel("section", "Open a run file", "From another machine. It needs no model and no runtime.")
    file = st.file_uploader("Run file", key="run-file", label_visibility="collapsed")
    if file:
        routes.go("Results", run=history.add_run_file(file.getvalue(), file.name))


def trace() -> None:
    key = progress.key_in("import")
    ui.panel("section", "Import a trace", "An ONNX Runtime profile (JSON) or an Ascend msprof op_summary (CSV).")
    file = st.file_uploader("Trace", key="trace", label_visibility="collapsed")
    if file:
        model = uploads.model(
            f"{label('--model')}, if you have it. Without it, some bytes and FLOPs are unknown.", "traced"
        )
        with st.container(horizontal=True, vertical_alignment="bottom"):
            dram_gbps = st.number_input("That machine's GB/s", 0.001, value=None, placeholder="unknown")
            gflops = st.number_input("Its fp32 GFLOP/s", 0.001, value=None, placeholder="unknown")
            if st.button("Import", type="primary", disabled=progress.running(key)):
                progress.begin(
                    "import", "Importing", partial(tasks.import_trace, uploads.on_disk(file), model, dram_gbps, gflops)
                )
    if run_id := progress.outcome(key):
        routes.remember("import", None)
        routes.go("Results", run=run_id)
