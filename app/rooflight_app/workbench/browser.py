"""Recognises a browser after a reload or in a new tab, where Streamlit starts a new session."""

import secrets

import streamlit as st

_COOKIE = "rooflight-browser"


def identity() -> str:
    """Returns the browser's random name. It finds the last request and the jobs again, and grants nothing."""
    name: str = st.session_state.setdefault("browser", _cookie() or secrets.token_hex(16))
    return name


def set_cookie() -> None:
    """Gives a new browser its name to keep. A name that came from a browser is never written into the page."""
    if not _cookie():
        cookie = f"{_COOKIE}={identity()}; path=/; SameSite=Strict"
        st.html(f'<script>document.cookie = "{cookie}"</script>', unsafe_allow_javascript=True)


def _cookie() -> str | None:
    return st.context.cookies.get(_COOKIE)
