"""The form that chooses a model: an upload, a local path or a sample. The choice follows the user from page to page."""

import streamlit as st

from rooflight.api import models
from rooflight.errors import RooflightError
from rooflight.records.spec import RunSpec
from rooflight_app.workbench import access
from rooflight_app.workbench.parts import ui, uploads

DEFAULT_SAMPLE = "rope-decomposed"


def pick() -> str:
    """Returns the upload, or else the path, or else the sample. Returns "" if the upload was refused."""
    try:
        uploaded = uploads.model("Upload a model, with any weight files, or a zip")
    except RooflightError as error:
        ui.failure(error)
        return ""
    path = ""
    if not access.is_shared():
        path = st.text_input(
            "Or give its path on this machine",
            placeholder="A file or a folder, of any size",
            key="path",
            disabled=bool(uploaded),
            persist_state="session",
        )
    own = uploaded or path.strip().strip('"')  # Windows puts quotes round a copied path.
    samples = models.list_samples()
    sample = st.pills(
        "Or choose a sample",
        list(samples),
        default=DEFAULT_SAMPLE,
        required=True,
        key="sample",
        disabled=bool(own),
        persist_state="session",
    )
    ui.panel("soft", "Clear your own model to choose a sample." if own else samples[sample].summary)
    return own or models.sample_source(sample)


def read(source: str) -> models.ModelSummary:
    """Describes the chosen model, if the browser may open it."""
    if not source:
        raise RooflightError("no-model-chosen", "No model is chosen. Correct the upload, or remove it.")
    access.permit(RunSpec(source))
    return models.describe_model(source)
