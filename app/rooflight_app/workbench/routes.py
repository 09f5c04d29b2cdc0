"""Navigates between pages, and keeps a page's state in its URL."""

from collections.abc import Sequence
from typing import Any, NoReturn, TypeVar

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from rooflight_app.workbench.theme import ASSETS

T = TypeVar("T")


def register(pages: dict[str, Any]) -> None:
    """Notes the pages, and makes each move between them a single step for the browser's Back button."""
    st.session_state["pages"] = pages
    script = (ASSETS / "history_steps.js").read_text(encoding="utf-8")
    st.html(f'<script class="rl-unseen">{script}</script>', unsafe_allow_javascript=True)


def go(title: str, **query: str | list[str]) -> NoReturn:
    st.switch_page(st.session_state["pages"][title], query_params=query)


def link(title: str, label: str, **query: str | list[str]) -> None:
    st.page_link(
        st.session_state["pages"][title],
        label=label,
        query_params=query,
        icon=":material/arrow_forward:",
        icon_position="right",
    )


def page_of_result(kind: str) -> str:
    """Returns the page that shows a kind of stored result, given its id as `result`."""
    if kind in ("throughput", "generation"):
        return "Serve"
    return "Results" if kind in ("fix", "experiment") else "Compare"


def update(**values: object) -> None:
    """Changes several of the URL's parameters as one step in the browser's history. None removes a parameter."""
    before: dict[str, list[str]] = {name: st.query_params.get_all(name) for name in st.query_params}
    after = before | {name: _as_texts(value) for name, value in values.items()}
    after = {name: texts for name, texts in after.items() if texts}
    if after != before:
        st.query_params.from_dict(after)


def one_of(name: str, options: Sequence[T], default: T) -> T:
    """Returns the option that the URL names, or else the default."""
    asked = st.query_params.get(name)
    return next((option for option in options if str(option) == asked), default)


def bind(name: str, value: object, default: object = None) -> dict[str, Any]:
    """Returns the arguments that make a widget an editor of one of the URL's parameters.

    Streamlit's own `bind` carries a value along links, and drops it while its widget is hidden.

    Args:
        name: The parameter.
        value: What the URL says now. The widget shows it, whatever it showed before.
        default: The value that is left out of the URL.
    """
    key = f"?{name}"

    def edit_url() -> None:
        chosen = st.session_state[key]
        update(**{name: None if chosen == default else chosen})

    if key not in st.session_state or st.session_state[key] != value:
        st.session_state[key] = value
    return {"key": key, "on_change": edit_url}


def tabs(name: str, labels: Sequence[str]) -> tuple[str, DeltaGenerator]:
    """Shows tabs, and returns the label and the container of the one that the URL names."""
    label = one_of(name, labels, labels[0])
    return label, st.tabs(labels, **bind(name, label, labels[0]))[labels.index(label)]


def _as_texts(value: object) -> list[str]:
    if value is None:
        return []
    return [str(each) for each in value] if isinstance(value, list) else [str(value)]
