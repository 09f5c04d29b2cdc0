"""The controls that choose machines, providers, a device and dtypes from what there is."""

import re
import threading
from collections.abc import Sequence
from functools import cache

import streamlit as st

from rooflight.api.providers import list_providers
from rooflight.api.types import Control, ProviderStatus
from rooflight.records.spec import DTYPES
from rooflight_app.workbench import access, request
from rooflight_app.workbench.controls import label
from rooflight_app.workbench.parts import fields, machine_picker, ui

_PLAIN_NAME = re.compile(r"[A-Za-z0-9-]+")  # A pill reads any other as Markdown.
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


def available(machine: str | None = None) -> list[str]:
    """Returns the providers that run on a member of the lab, or else on this machine."""
    if machine is not None:
        member = machine_picker.members().get(machine)
        return [status.name for status in member.providers] if member else []
    return [name for name, status in statuses().items() if status.available]


def show_one() -> None:
    """Shows the controls for one provider, its device and one dtype."""
    member = machine_picker.show_one()
    with st.spinner("Looking for providers"):
        known = {status.name: status for status in member.providers} if member else statuses()
    asked = request.current()
    status = known.get(asked.provider)
    labels = {name: f"{name}: {each.title if each.available else 'not available'}" for name, each in known.items()}
    with st.container(horizontal=True):
        fields.select(
            "provider",
            label("--provider"),
            list(dict.fromkeys([*known, asked.provider])),
            format_func=lambda name: labels.get(name, name),
            accept_new_options=not access.is_shared(),  # Another interpreter may have others.
        )
        if status and len(status.devices) > 1:
            devices = {each.id: f"{each.id}: {each.name}" for each in status.devices}
            fields.select("device", "Its device", list(devices), format_func=devices.get, placeholder="Its default")
    if member and not status:
        ui.panel("message", f"{asked.provider} does not run on {member.name}.", "warning")
    elif status and status.reason:
        ui.panel("message", str(status.reason), "warning")
    elif status and status.caveats:
        ui.panel("chip_row", (), status.caveats)
    fields.pill("dtype", label("--dtype"), DTYPES)


def show_several(second_dtype: str, machines: Sequence[str | None]) -> tuple[list[str], list[str]]:
    """Shows the controls for several providers and dtypes, and returns those chosen. None is this machine.

    They start as the request's own provider, and as-is beside the request's own dtype or else `second_dtype`.
    """
    asked = request.current()
    with st.spinner("Looking for providers"):
        present = [name for machine in machines for name in available(machine)]
    offered = list(dict.fromkeys(filter(_PLAIN_NAME.fullmatch, [*present, asked.provider])))
    wanted = [asked.provider] if asked.providers is None else asked.providers
    providers = [name for name in wanted if name in offered]
    first_dtypes = ["as-is", second_dtype if asked.dtype == "as-is" else asked.dtype]
    dtypes = first_dtypes if asked.dtypes is None else asked.dtypes
    fields.pills("providers", "Providers", offered, providers)
    fields.pills("dtypes", "Dtypes", DTYPES, dtypes)
    return providers, dtypes
