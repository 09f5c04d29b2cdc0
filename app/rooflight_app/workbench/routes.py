"""Navigates between pages, and keeps a page's state in its URL."""

from typing import Any, NoReturn

import streamlit as st


def register(pages: dict[str, Any]) -> None:
    st.session_state["pages"] = pages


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


def recall(name: str) -> str | None:
    """Reads a value from the URL, which survives a reload, or else from the session, which survives a page change."""
    value = st.query_params.get(name) or st.session_state.get(f"url {name}")
    remember(name, value)
    return value


def remember(name: str, value: str | None) -> None:
    st.session_state[f"url {name}"] = value
    if value is None:
        st.query_params.pop(name, None)
    elif st.query_params.get(name) != value:
        st.query_params[name] = value
