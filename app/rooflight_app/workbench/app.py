"""The script that Streamlit runs on each visit and each click."""

from contextlib import suppress
from pathlib import Path

import streamlit as st

from rooflight.api import models, workers
from rooflight.errors import RooflightError
from rooflight.reporting import panels
from rooflight.reporting.charts import frame
from rooflight_app.workbench import browser, request, routes
from rooflight_app.workbench.parts import job_list, target_picker, ui
from rooflight_app.workbench.screens import compare, history, profile, providers, results, serve
from rooflight_app.workbench.theme import ASSETS

_SCREENS = {
    "Profile": (profile.show, ":material/play_circle:"),
    "Results": (results.show, ":material/bar_chart:"),
    "Compare": (compare.show, ":material/compare_arrows:"),
    "Serve": (serve.show, ":material/speed:"),
    "Providers": (providers.show, ":material/memory:"),
    "History": (history.show, ":material/history:"),
}


def warm_up() -> None:
    """Does what the first visit would wait for, while the browser is still starting."""
    frame.empty("").to_json()  # Plotly loads most of itself on first use
    with suppress(RooflightError):  # The page will hit the same error, and show it.
        target_picker.statuses()
        models.describe_model(request.Request().model)
    workers.keep_worker_ready()


def main() -> None:
    icon = (ASSETS / "icon.svg").read_text(encoding="utf-8")
    st.set_page_config(page_title="Rooflight", page_icon=icon, layout="wide")
    st.logo(icon)
    st.html(panels.style())
    st.html(ASSETS / "workbench.css")
    pages = {
        title: st.Page(show, title=title, icon=symbol, url_path=title.lower(), default=title == "Profile")
        for title, (show, symbol) in _SCREENS.items()
    }
    routes.register(pages)
    page = st.navigation(list(pages.values()), position="top")
    with job_list.above_page(page.title), ui.failures():
        page.run()
    browser.set_cookie()
    _preload_charts()


def _preload_charts() -> None:
    """Has the browser load Plotly, which takes about a second, while the user is still choosing a model."""
    if not st.session_state.get("preloaded"):
        st.session_state["preloaded"] = True
        for script in Path(st.__file__).parent.glob("static/static/js/PlotlyChart.*.js"):
            st.html(f'<script type="module" src="./static/js/{script.name}"></script>', unsafe_allow_javascript=True)
