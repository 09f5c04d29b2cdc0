"""The buttons that confirm an op's verdict by experiment, and save it for a bug report."""

from functools import partial

import streamlit as st

from rooflight.analysis.results import KernelResult
from rooflight.experiments.confirm.confirm import confirm
from rooflight.reporting import detail
from rooflight_app.workbench import access, work
from rooflight_app.workbench.opened import Opened
from rooflight_app.workbench.parts import exports, progress, ui


def show(opened: Opened, kernels: list[KernelResult]) -> None:
    if refusal := access.why_not_again(opened.run):
        ui.panel("soft", refusal)
        return
    indices = [result.index for result in kernels]
    testing, saving = (f"{verb}-{opened.run.id}-{indices[0]}" for verb in ("confirm", "save"))
    with st.container(horizontal=True):
        if st.button("Confirm by experiment", icon=":material/science:", disabled=progress.running(testing)):
            progress.begin_as(testing, "Replaying it beside a plain copy", partial(confirm, opened.analysis, indices))
        if st.button("Save as a small model", icon=":material/save:", disabled=progress.running(saving)):
            progress.begin_as(saving, "Cutting it out", partial(work.reproducer, opened.analysis, indices))
    if confirmation := progress.outcome(testing):
        ui.panel("message", confirmation.text, "success" if confirmation.supports_verdict else "warning")
        ui.panel("bars", detail.trials(confirmation))
    if files := progress.outcome(saving):
        exports.model("Download it, with its inputs", files, f"{kernels[0].kernel.op}-reproducer", type="primary")
