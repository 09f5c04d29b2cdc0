"""Safe ways to put things on a page.

Streamlit reads Markdown in labels, captions, errors and options, where it mangles names and fetches images.
So text from a model or a user goes only through these panels, a dataframe, a select box or `st.code`.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import plotly.graph_objects as go
import streamlit as st

from rooflight.errors import Cancelled, RooflightError
from rooflight.reporting import panels
from rooflight.reporting.charts.catalogue import Titled
from rooflight.reporting.charts.frame import CONFIG
from rooflight_app.workbench.jobs import as_user_error


def panel(macro: str, *arguments: Any) -> None:
    st.html(str(panels.panel(macro, *arguments)))


def failure(error: RooflightError | Cancelled) -> None:
    panel("message", str(error), "note" if isinstance(error, Cancelled) else "failure")


@contextmanager
def failures() -> Iterator[None]:
    """Shows a failure in its place, and lets the rest of the page go on."""
    try:
        yield
    except Exception as error:
        failure(as_user_error(error))


def chart(kind: Titled, figure: go.Figure, key: str, on_pick: Callable[[dict[str, Any]], None] | None = None) -> None:
    """Shows a chart with its title and how to read it. `on_pick` is called with a clicked point."""

    def picked() -> None:
        if on_pick and (points := st.session_state[key]["selection"]["points"]):
            on_pick(points[0])

    with st.container(gap=None):
        panel("section", kind.TITLE, kind.HOW_TO_READ)
        if on_pick:
            st.plotly_chart(figure, key=key, config=CONFIG, alt=kind.TITLE, on_select=picked, selection_mode="points")
        else:
            st.plotly_chart(figure, key=key, config=CONFIG, alt=kind.TITLE)


def download(label: str, data: bytes | Callable[[], bytes], name: str, **options: Any) -> None:
    safe_name = "".join(sign if sign.isalnum() or sign in ".-" else "_" for sign in name)[-120:]
    options.setdefault("on_click", "ignore")
    st.download_button(label, data, safe_name, icon=":material/download:", **options)
