"""Choosing a provider, a device and a dtype, from what this machine has."""

import threading
from functools import cache

import streamlit as st
from msgspec.structs import replace

from rooflight.backends.survey import ProviderStatus, survey
from rooflight.records.spec import DTYPES, RunSpec
from rooflight_app.workbench import access
from rooflight_app.workbench.parts import ui

_surveyed = cache(survey)
_lock = threading.Lock()


def statuses() -> dict[str, ProviderStatus]:
    """Those that can run come first. The machine is surveyed once, however many pages ask at the same time."""
    with _lock:
        return {status.name: status for status in sorted(_surveyed(), key=lambda status: not status.available)}


def survey_again() -> None:
    with _lock:
        _surveyed.cache_clear()


def available() -> list[str]:
    return [name for name, status in statuses().items() if status.available]


def pick(spec: RunSpec) -> RunSpec:
    with st.spinner("Looking for providers"):
        known = statuses()
    labels = {name: f"{name}: {each.title if each.available else 'not available'}" for name, each in known.items()}
    with st.container(horizontal=True):
        name = st.selectbox(
            "Provider",
            list(known),
            format_func=lambda name: labels.get(name, name),
            accept_new_options=not access.is_shared(),  # another interpreter may have others
            key="provider",
            persist_state="session",
        )
        status, device = known.get(name or ""), None
        if status and len(status.devices) > 1:
            devices = {each.id: f"{each.id}: {each.name}" for each in status.devices}
            device = st.selectbox("Device", list(devices), None, devices.__getitem__, placeholder="Its default")
    if status and status.reason:
        ui.panel("message", status.reason, "warning")
    elif status and status.caveats:
        ui.panel("chip_row", (), status.caveats)
    dtype = st.pills("Dtype", DTYPES, default="as-is", required=True, key="dtype", persist_state="session")
    return replace(spec, provider=name, device=device, dtype=dtype)
