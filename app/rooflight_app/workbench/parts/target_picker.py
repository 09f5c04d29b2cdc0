"""The form that chooses a provider, a device and a dtype from what this machine has."""

import threading
from functools import cache

import streamlit as st
from msgspec.structs import replace

from rooflight.api.providers import list_providers
from rooflight.api.types import Control, ProviderStatus
from rooflight.records.spec import DTYPES, RunSpec
from rooflight_app.workbench import access
from rooflight_app.workbench.controls import label
from rooflight_app.workbench.parts import ui

_lock = threading.Lock()


@cache
def _survey() -> list[ProviderStatus]:
    return list_providers(Control())


def statuses() -> dict[str, ProviderStatus]:
    """Returns the providers, those that can run first. They are tried once, however many pages ask at a time."""
    with _lock:
        return {status.name: status for status in sorted(_survey(), key=lambda status: not status.available)}


def survey_again() -> None:
    with _lock:
        _survey.cache_clear()


def available() -> list[str]:
    return [name for name, status in statuses().items() if status.available]


def pick(spec: RunSpec) -> RunSpec:
    with st.spinner("Looking for providers"):
        known = statuses()
    labels = {name: f"{name}: {each.title if each.available else 'not available'}" for name, each in known.items()}
    with st.container(horizontal=True):
        name = st.selectbox(
            label("--provider"),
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
        ui.panel("message", str(status.reason), "warning")
    elif status and status.caveats:
        ui.panel("chip_row", (), status.caveats)
    dtype = st.pills(label("--dtype"), DTYPES, default="as-is", required=True, key="dtype", persist_state="session")
    return replace(spec, provider=name, device=device, dtype=dtype)
