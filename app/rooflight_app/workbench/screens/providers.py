"""Providers: what this machine has, what it could have, what the lab's members have, and a race."""

import time
from collections.abc import Sequence
from functools import partial

import streamlit as st

from rooflight.api import history, lab, providers
from rooflight.api.types import Control, ProviderStatus
from rooflight.records.spec import RunSpec
from rooflight.reporting import facts, tiles
from rooflight_app.workbench import access
from rooflight_app.workbench.parts import doctor, machine_picker, progress, provider_race, target_picker, ui

_MAX_OPEN_MEMBERS = 4
_BUSY = "They were measured on a busy machine and may be low. Close other programs, and press “Measure anew”."
_CEILING_BUTTONS = (
    ("Measure ceilings", "Measures those that are not cached yet.", False),
    ("Measure anew", "Forgets the cached ones, for later profiles too.", True),
)


def show() -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        ui.panel("heading", "Providers")
        st.button("Look again", icon=":material/refresh:", on_click=_look_again)
    with st.spinner("Looking for providers"):
        statuses = list(target_picker.statuses().values())
    with st.container(border=True):
        provider_race.show()
    if machine_picker.is_offered():
        _lab()
        ui.panel("section", machine_picker.THIS_MACHINE)
    _cards(statuses, None)


def _look_again() -> None:
    target_picker.survey_again()
    machine_picker.survey_again()


def _cards(statuses: Sequence[ProviderStatus], on: str | None) -> None:
    for first in range(0, len(statuses), 2):
        for status, column in zip(statuses[first:], st.columns(2), strict=False):
            with column, st.container(border=True, height="stretch", gap="xsmall"), ui.failures():
                ui.panel("provider", status)
                if status.available:
                    _available(status, on)
                else:
                    _unavailable(status)


def _lab() -> None:
    found = machine_picker.survey()
    ui.panel("section", "The lab", "Each member, with the providers that ran on it when it joined.")
    if found.error:
        ui.panel("message", str(found.error), "warning")
    elif not found.members:
        ui.panel("soft", "It has no members yet. On each machine, run `rooflight lab join`.")
    for name, member in found.members.items():
        with st.expander(f"**{name}**", expanded=len(found.members) <= _MAX_OPEN_MEMBERS, icon=":material/dns:"):
            ui.panel("facts", {"Machine": facts.hardware(member.environment), "System": member.environment.system})
            if found.findings[name] is None:
                ui.panel(
                    "message", "It does not answer, so its ceilings and its doctor's result are unknown.", "warning"
                )
            _cards(member.providers, name)


def _available(status: ProviderStatus, on: str | None) -> None:
    ui.panel("facts", {"Runtime": status.runtime or "unknown", "Timing": status.timing})
    for number, device in enumerate(status.devices or [None]):
        spec = RunSpec("", status.name, device=device.id if device and len(status.devices) > 1 else None, on=on)
        key = f"{status.name}-{number}" + (f" on {on}" if on else "")
        ui.panel("facts", {"Device": device.name if device else "its default"})
        _ceilings(spec, f"ceilings-{key}")
        doctor.show(spec, f"doctor-{key}")


def _ceilings(spec: RunSpec, key: str) -> None:
    found = progress.outcome(key)
    if progress.running(key):
        return
    if found:
        ui.panel("tiles", tiles.ceilings(found.ceilings), True)
        ui.panel("soft", _describe_age(found.cached_since, found.found_at))
        if found.warnings:
            ui.panel("warnings", [_BUSY if each.code == "ceilings-busy" else each for each in found.warnings])
    elif spec.on and (known := machine_picker.findings_of(spec.on).ceilings_of(spec)):
        ui.panel("tiles", tiles.ceilings(known.ceilings), True)
        ui.panel("soft", f"As that machine last used them, on {_moment(known.used_at)}.")
        if known.were_disturbed:
            ui.panel("warnings", [_BUSY])
    elif not spec.on and (recent := history.find_recent_ceilings(spec)):
        ui.panel("tiles", tiles.ceilings(recent), True)
        ui.panel("soft", "From a recent run.")
    with st.container(horizontal=True):
        for text, hint, fresh in _CEILING_BUTTONS:
            if st.button(text, key=f"{text} {key}", size="small", help=hint):
                progress.begin_as(
                    key,
                    f"Measuring the ceilings of {machine_picker.provider_label(spec)}",
                    partial(_measure, spec, fresh),
                )


def _measure(spec: RunSpec, fresh: bool, control: Control) -> object:
    if spec.on:
        return lab.measure_ceilings(access.permit_machine(spec), control, fresh=fresh)
    return providers.measure_ceilings(spec.provider, spec.device, control, fresh=fresh)


def _describe_age(cached_since: float | None, found_at: float) -> str:
    when = _moment(cached_since or found_at)
    return f"Cached ceilings were used. The oldest was measured on {when}." if cached_since else f"Measured on {when}."


def _moment(seconds: float) -> str:
    return time.strftime("%Y-%m-%d at %H:%M:%S", time.localtime(seconds))


def _unavailable(status: ProviderStatus) -> None:
    ui.panel("soft", str(status.reason))
    key = f"install-{status.name}"
    if status.installable and not status.installed:
        if access.is_shared():
            ui.panel("soft", access.SHARED_NOTE)
        elif st.button(
            "Install",
            key=key,
            icon=":material/download:",
            disabled=progress.running(key),
            help="Downloads its wheel into a private environment.",
        ):
            progress.begin_as(key, f"Installing {status.name}", partial(_install, status.name))
    progress.outcome(key)


def _install(name: str, control: Control) -> None:
    providers.install_provider(name, control)
    target_picker.survey_again()
