"""Widgets that each show one field of the request, and write a change back to it."""

import secrets
from collections.abc import Sequence
from typing import Any

import streamlit as st

from rooflight_app.workbench import request


def text(field: str, label: str, **options: Any) -> None:
    value = _value(field) or ""
    st.text_input(label, value, **_bound(field, label, value), **options)


def lines(field: str, label: str, **options: Any) -> None:
    st.text_area(label, _value(field), height=68, **_bound(field, label, _value(field)), **options)


def number(field: str, label: str, minimum: float, **options: Any) -> None:
    """Shows a number that may be left empty."""
    # Streamlit lets only a box that starts empty be emptied, so the value goes in through the session.
    bound = _bound(field, label, _value(field))
    if bound["key"] not in st.session_state:
        st.session_state[bound["key"]] = _value(field)
    st.number_input(label, minimum, value=None, **bound, **options)


def required_number(field: str, label: str, minimum: int, **options: Any) -> None:
    st.number_input(label, minimum, value=_value(field), **_bound(field, label, _value(field)), **options)


def checkbox(field: str, label: str, **options: Any) -> None:
    st.checkbox(label, _value(field), **_bound(field, label, _value(field)), **options)


def select(field: str, label: str, choices: Sequence[str], **options: Any) -> None:
    """Shows a list to choose from. It is empty if the field holds none of the choices."""
    value = _value(field) if _value(field) in choices else None
    index = None if value is None else choices.index(value)
    st.selectbox(label, choices, index, **_bound(field, label, value), **options)


def pill(field: str, label: str, choices: Sequence[str], **options: Any) -> None:
    st.pills(label, choices, default=_value(field), required=True, **_bound(field, label, _value(field)), **options)


def pills(field: str, label: str, choices: Sequence[str], chosen: list[str]) -> None:
    st.pills(label, choices, selection_mode="multi", default=chosen, **_bound(field, label, chosen))


def _value(field: str) -> Any:
    return getattr(request.current(), field)


def _bound(field: str, label: str, value: object) -> dict[str, Any]:
    """Returns a widget's key and callback.

    A browser keeps a widget's own value for as long as its key stays. So a widget that disagrees with the request
    gets a new key, and keys are random so that none is reused after the server restarts.
    """
    keys: dict[tuple[str, str], str] = st.session_state.setdefault("field keys", {})
    key = keys.get((field, label))
    if key is None or st.session_state.get(key, value) != value:
        key = keys[field, label] = f"{field} {secrets.token_hex(4)}"
    return {"key": key, "on_change": lambda: request.update(**{field: st.session_state[key]})}
