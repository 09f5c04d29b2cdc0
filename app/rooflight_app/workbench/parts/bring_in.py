"""Opening run files and traces that were recorded elsewhere."""

from functools import partial

import streamlit as st

from rooflight.analysis.analyse import analyse
from rooflight.store import history, runs
from rooflight_app.workbench import access, routes, work
from rooflight_app.workbench.parts import progress, ui, uploads


def run_file() -> None:
    ui.panel("section", "Open a run file", "From another machine. It needs no model and no runtime.")
    file = st.file_uploader("Run file", key="run-file", label_visibility="collapsed")
    if file:
        run = access.adopt(runs.decode(file.getvalue(), file.name))
        analyse(run)  # one that cannot be read stays out of the history
        history.keep(run)
        routes.go("Results", run=run.id)


def trace() -> None:
    key = progress.key_in("import")
    ui.panel("section", "Import a trace", "An ONNX Runtime profile (JSON) or an Ascend msprof op_summary (CSV).")
    file = st.file_uploader("Trace", key="trace", label_visibility="collapsed")
    if file:
        model = uploads.model("Its model, if you have it; without it, some costs are unknown", "traced")
        with st.container(horizontal=True, vertical_alignment="bottom"):
            dram_gbps = st.number_input("That machine's GB/s", 0.001, value=None, placeholder="unknown")
            gflops = st.number_input("Its fp32 GFLOP/s", 0.001, value=None, placeholder="unknown")
            if st.button("Import", type="primary", disabled=progress.running(key)):
                progress.begin(
                    "import", "Importing", partial(work.trace, uploads.on_disk(file), model, dram_gbps, gflops)
                )
    if run_id := progress.outcome(key):
        routes.remember("import", None)
        routes.go("Results", run=run_id)
