"""Choosing a model: an upload, a local path or a sample. The choice follows the user from page to page."""

from functools import lru_cache
from pathlib import Path

import streamlit as st

from rooflight.errors import RooflightError
from rooflight.models.file import ModelFile, open_model
from rooflight.models.samples import PREFIX
from rooflight.records.spec import RunSpec
from rooflight_app.workbench import access
from rooflight_app.workbench.parts import ui, uploads
from rooflight_samples import SAMPLES

DEFAULT_SAMPLE = "rope-decomposed"


def pick() -> str:
    """An upload goes before a path, and a path before a sample. It is "" if the upload was refused."""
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
    own = uploaded or path.strip().strip('"')  # Windows puts quotes round a copied path
    sample = st.pills(
        "Or take a sample",
        list(SAMPLES),
        default=DEFAULT_SAMPLE,
        required=True,
        key="sample",
        disabled=bool(own),
        persist_state="session",
    )
    ui.panel("soft", "Clear your own model to take a sample." if own else SAMPLES[sample].summary)
    return own or PREFIX + sample


def read(source: str) -> ModelFile:
    """Read again only when the file has changed."""
    if not source:
        raise RooflightError("No model is chosen. Mend the upload, or remove it.")
    access.permit(RunSpec(source))
    try:
        changed_ns = Path(source).expanduser().stat().st_mtime_ns
    except (OSError, ValueError, RuntimeError):
        changed_ns = 0
    return _read(source, changed_ns)


@lru_cache(maxsize=4)
def _read(source: str, changed_ns: int) -> ModelFile:
    return open_model(source)
