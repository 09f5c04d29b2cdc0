"""Providers: what this machine has, what it could have, and a race."""

import time
from functools import partial

import streamlit as st

from rooflight.api import history, models, providers
from rooflight.api.types import Control, ProviderStatus
from rooflight.records.spec import RunSpec
from rooflight.reporting import tiles
from rooflight.reporting.charts import standings
from rooflight_app.workbench import access, routes, tasks
from rooflight_app.workbench.parts import progress, target_picker, ui

_RACE_SAMPLE = "mobilenet-v2"
_BUSY = "They were measured on a busy machine and may be low. Close other programs, and press “Measure anew”."
_CEILING_BUTTONS = (
    ("Measure ceilings", "Measures those that are not cached yet.", False),
    ("Measure anew", "Forgets the cached ones, for later profiles too.", True),
)


def show() -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        ui.panel("heading", "Providers")
        st.button("Look again", icon=":material/refresh:", on_click=target_picker.survey_again)
    with st.spinner("Looking for providers"):
        statuses = list(target_picker.statuses().values())
    with st.container(border=True):
        _race()
    for first in range(0, len(statuses), 2):
        for status, column in zip(statuses[first:], st.columns(2), strict=False):
            with column, st.container(border=True, height="stretch", gap="xsmall"), ui.failures():
                ui.panel("provider", status)
                if status.available:
                    _available(status)
                else:
                    _unavailable(status)


def _race() -> None:
    names = target_picker.available()
    samples = list(models.list_samples())
    with st.container(horizontal=True, vertical_alignment="center"):
        ui.panel("section", "Race", "The same model and inputs on each provider, timed in turns.")
        chosen = st.pills("Providers", names, selection_mode="multi", default=names, label_visibility="collapsed")
        sample = st.selectbox("Sample", samples, samples.index(_RACE_SAMPLE), label_visibility="collapsed", width=190)
        key = progress.key_in(f"race {sample} {chosen}")  # A result is shown only under the choices that it is for.
        if st.button(
            "Start the race",
            type="primary",
            icon=":material/flag:",
            disabled=len(chosen) < 2 or progress.running(key),
        ):
            progress.begin_as(
                key,
                f"Racing {sample}",
                partial(tasks.compare, [RunSpec(models.sample_source(sample), name) for name in chosen]),
            )
    if result := progress.outcome(key):
        ui.chart(standings, standings.draw(result), "standings")
        for analysis in result.analyses:
            if remarks := [*analysis.run.provider.caveats, *filter(None, [analysis.dtype_truth])]:
                ui.panel("soft", f"{analysis.run.provider.used}: {'; '.join(remarks)}")
        routes.link("Compare", "See where the difference comes from", result=result.id)


def _available(status: ProviderStatus) -> None:
    ui.panel("facts", {"Runtime": status.runtime or "unknown", "Timing": status.timing})
    for number, device in enumerate(status.devices or [None]):
        spec = RunSpec("", status.name, device=device.id if device and len(status.devices) > 1 else None)
        ui.panel("facts", {"Device": device.name if device else "its default"})
        _ceilings(spec, f"ceilings-{status.name}-{number}")


def _ceilings(spec: RunSpec, key: str) -> None:
    found = progress.outcome(key)
    if progress.running(key):
        return
    if found:
        ui.panel("tiles", tiles.ceilings(found.ceilings), True)
        ui.panel("soft", _describe_age(found.cached_since, found.found_at))
        if found.warnings:
            ui.panel("warnings", [_BUSY if each.code == "ceilings-busy" else each for each in found.warnings])
    elif recent := history.find_recent_ceilings(spec):
        ui.panel("tiles", tiles.ceilings(recent), True)
        ui.panel("soft", "From a recent run.")
    with st.container(horizontal=True):
        for text, hint, fresh in _CEILING_BUTTONS:
            if st.button(text, key=f"{text} {key}", size="small", help=hint):
                work = partial(providers.measure_ceilings, spec.provider, spec.device, fresh=fresh)
                progress.begin_as(key, f"Measuring the ceilings of {spec.provider}", work)


def _describe_age(cached_since: float | None, found_at: float) -> str:
    when = time.strftime("%Y-%m-%d at %H:%M:%S", time.localtime(cached_since or found_at))
    return f"Cached ceilings were used. The oldest was measured on {when}." if cached_since else f"Measured on {when}."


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
