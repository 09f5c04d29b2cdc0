"""Uploaded files, put on disk once however often the page is drawn."""

from collections.abc import Sequence
from pathlib import Path

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from rooflight.api import models
from rooflight.errors import RooflightError
from rooflight_app.workbench.jobs import as_user_error
from rooflight_app.workbench.parts import ui


def model(label: str, key: str = "model") -> str | None:
    """Returns the uploaded model's path. It outlives the uploader, which forgets its files on a page change."""
    kept = f"staged {key}"

    def changed() -> None:
        try:
            files = st.session_state[key]
            st.session_state[kept] = models.store_uploaded_model((file.name, file) for file in files) if files else None
        except Exception as error:
            st.session_state[kept] = as_user_error(error)

    files = st.file_uploader(label, accept_multiple_files=True, key=key, on_change=changed)
    staged: str | RooflightError | None = st.session_state.get(kept)
    if isinstance(staged, RooflightError):
        if files:
            raise staged
        return None
    if staged and not files:
        with st.container(horizontal=True, vertical_alignment="center", wrap=False):
            ui.panel("chip_row", (), (), [f"Uploaded earlier: {Path(staged).name}"])
            st.button("Clear", key=f"clear {key}", size="small", on_click=st.session_state.pop, args=(kept,))
    return staged


def inputs(files: Sequence[UploadedFile]) -> tuple[str, ...]:
    return tuple(str(on_disk(file)) for file in files)


def on_disk(file: UploadedFile) -> Path:
    return models.store_uploaded_file(file.name, file.getbuffer(), file.file_id)
