"""Uploaded files, put on disk once however often the page is drawn."""

from collections.abc import Sequence
from pathlib import Path

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from rooflight.errors import RooflightError
from rooflight.models.confine import safe_name
from rooflight.models.upload import stage
from rooflight.store import cache
from rooflight_app.workbench.jobs import explained
from rooflight_app.workbench.parts import ui


def model(label: str, key: str = "model") -> str | None:
    """The staged model's path. It outlives the uploader, which forgets its files when the user leaves the page."""
    kept = f"staged {key}"

    def changed() -> None:
        try:
            files = st.session_state[key]
            st.session_state[kept] = str(stage((file.name, file) for file in files)) if files else None
        except Exception as error:
            st.session_state[kept] = explained(error)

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
    name = safe_name(file.name)

    def write(folder: Path) -> None:
        (folder / name).write_bytes(file.getbuffer())

    return cache.entry("uploads", file.file_id, write) / name
