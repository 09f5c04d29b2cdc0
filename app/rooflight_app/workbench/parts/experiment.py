"""The buttons that confirm an op's verdict by experiment, and save it for a bug report."""

from functools import partial

import streamlit as st

from rooflight.api import confirming
from rooflight.api.runs import OpenedRun
from rooflight.api.types import Confirmation, KernelResult
from rooflight.reporting import detail
from rooflight_app.workbench import access, routes
from rooflight_app.workbench.parts import exports, progress, ui


def show(opened: OpenedRun, kernels: list[KernelResult], subject: str) -> None:
    if refusal := access.why_not_rerun(opened.run):
        ui.panel("soft", refusal)
        return
    ui.panel("soft", f"Confirm and Save act on {subject}.")
    indices = [result.index for result in kernels]
    confirm_key, save_key = (f"{verb}-{opened.run.id}-{indices}" for verb in ("confirm", "save"))
    with st.container(horizontal=True):
        if st.button("Confirm by experiment", icon=":material/science:", disabled=progress.running(confirm_key)):
            progress.begin_as(
                confirm_key, "Replaying it beside a plain copy", partial(confirming.confirm, opened.analysis, indices)
            )
        if st.button("Save as a small model", icon=":material/save:", disabled=progress.running(save_key)):
            progress.begin_as(
                save_key, "Extracting the subgraph", partial(confirming.save_reproducer_into_cache, opened, indices)
            )
    if confirmation := progress.outcome(confirm_key):
        show_outcome(confirmation)
        routes.link("Results", "Open the stored experiment", result=confirmation.id)
    if files := progress.outcome(save_key):
        if all(file.is_file() for file in files):
            exports.model("Download it, with its inputs", files, f"{kernels[0].kernel.op}-reproducer", type="primary")
        else:
            ui.panel("message", "The small model has been cleared from the cache. Save it again.", "warning")


def show_outcome(confirmation: Confirmation) -> None:
    ui.panel("message", confirmation.text, "success" if confirmation.supports_verdict else "warning")
    ui.panel("bars", detail.trials(confirmation))
