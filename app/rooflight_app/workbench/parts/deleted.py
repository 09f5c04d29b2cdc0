"""What a page shows when its URL names a run or a result that is not in the history."""

import streamlit as st

from rooflight.api import history
from rooflight.errors import RooflightError
from rooflight_app.workbench.parts import ui


def explain(stored_id: str, error: RooflightError) -> None:
    """Shows why it does not open, and offers to restore it if it was deleted recently."""
    ui.failure(error)
    if history.can_restore(stored_id) and st.button("Restore it", key=f"restore {stored_id}", icon=":material/undo:"):
        history.restore(stored_id)
        st.rerun()
