"""Places to drop files. The files go straight to disk, so that the request, and not a widget, knows of them."""

import secrets
from collections.abc import Callable, Sequence

import streamlit as st
from streamlit.runtime.memory_uploaded_file_manager import MemoryUploadedFileManager
from streamlit.runtime.scriptrunner import get_script_run_ctx
from streamlit.runtime.uploaded_file_manager import UploadedFile

from rooflight_app.workbench.jobs import as_user_error
from rooflight_app.workbench.parts import ui

Files = Sequence[tuple[str, UploadedFile]]


def drop_zone(name: str, label: str, receive: Callable[[Files], None], hint: str | None = None) -> None:
    """Passes dropped files to `receive`, and empties itself. Why files were refused is shown until the next click."""
    key_name, error_name = f"{name} uploader", f"{name} upload error"

    def received() -> None:
        files = st.session_state[st.session_state.pop(key_name)]
        try:
            if files:
                receive([(file.name, file) for file in files])
        except Exception as error:
            st.session_state[error_name] = as_user_error(error)
        _free_memory(files)

    key = st.session_state.setdefault(key_name, f"{name} {secrets.token_hex(4)}")
    st.file_uploader(label, accept_multiple_files=True, key=key, on_change=received, help=hint)
    if error := st.session_state.pop(error_name, None):
        ui.failure(error)


def attached(name: str, files: Sequence[str], remove: Callable[[], None]) -> None:
    """Lists the files that were uploaded, with a button that removes them."""
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        ui.panel("chip_row", (), (), files)
        st.button("Remove", key=f"remove {name}", size="small", on_click=remove)


def button_after_uploads(label: str, disabled: bool = False) -> bool:
    """Shows a main button. The server is not told of an upload in progress, so workbench.css hides it during one."""
    with st.container(key=f"after-uploads-{label}"):
        return st.button(label, type="primary", width="stretch", disabled=disabled)


def _free_memory(files: Sequence[UploadedFile]) -> None:
    """Drops Streamlit's copies, which it would hold until the tab closes, beside the measurement."""
    context = get_script_run_ctx()
    assert context and isinstance(context.uploaded_file_mgr, MemoryUploadedFileManager)
    for file in files:
        context.uploaded_file_mgr.remove_file(context.session_id, file.file_id)
