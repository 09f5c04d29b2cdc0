"""The controls that choose among the lab's machines. Without a lab, and beyond loopback, there are none."""

import threading
from dataclasses import dataclass, field
from functools import cache

import streamlit as st

from rooflight.api import lab
from rooflight.api.types import Control
from rooflight.errors import RooflightError
from rooflight.records.spec import RunSpec
from rooflight_app.workbench import access, request
from rooflight_app.workbench.controls import label
from rooflight_app.workbench.parts import fields, ui

THIS_MACHINE = "This machine"  # No member's name has a space.
_lock = threading.Lock()


@dataclass(frozen=True)
class Survey:
    members: dict[str, lab.Machine] = field(default_factory=dict)
    findings: dict[str, lab.Findings | None] = field(default_factory=dict)
    error: RooflightError | None = None


def is_offered() -> bool:
    return lab.is_named() and not access.is_shared()


@cache
def _survey() -> Survey:
    try:
        found = lab.survey(Control())
    except RooflightError as error:
        return Survey(error=error)
    return Survey({each.name: each for each, _ in found}, {each.name: findings for each, findings in found})


def survey() -> Survey:
    """The hub is asked once, however many pages ask at a time, and then only after `survey_again`."""
    with _lock:
        return _survey() if is_offered() else Survey()


def survey_again() -> None:
    with _lock:
        _survey.cache_clear()


def members() -> dict[str, lab.Machine]:
    return survey().members


def findings_of(member: str) -> lab.Findings:
    return survey().findings.get(member) or lab.Findings()


def provider_label(spec: RunSpec) -> str:
    return f"{spec.provider} on {spec.on}" if spec.on else spec.provider


def show_one() -> lab.Machine | None:
    """Shows the control for one machine, and returns the member that is chosen, if it is in the lab."""
    if not is_offered():
        return None
    on = request.current().on
    with st.container(horizontal=True, vertical_alignment="bottom", wrap=False):
        names = list(dict.fromkeys(["", *members(), on]))
        fields.select("on", label("--on"), names, format_func=lambda name: name or THIS_MACHINE)
        _look_again()
    _explain_absence([on] if on else [])
    return members().get(on)


def show_several(offer_this_machine: bool) -> list[str | None]:
    """Shows the control for several machines, and returns those chosen. None is this machine, as is an empty choice."""
    if not is_offered():
        return [None]
    asked = request.current()
    wanted = [asked.on or THIS_MACHINE] if asked.machines is None else asked.machines
    chosen = [name for name in wanted if offer_this_machine or name != THIS_MACHINE]
    offered = [THIS_MACHINE] if offer_this_machine else []
    with st.container(horizontal=True, vertical_alignment="bottom", wrap=False):
        heading = "Machines" if offer_this_machine else "Members of the lab (none: this machine)"
        fields.pills("machines", heading, list(dict.fromkeys([*offered, *members(), *chosen])), chosen)
        _look_again()
    _explain_absence([name for name in chosen if name != THIS_MACHINE])
    return [None if name == THIS_MACHINE else name for name in chosen] or [None]


def _look_again() -> None:
    st.button("Look again", icon=":material/refresh:", on_click=survey_again, help="Asks the hub for its members.")


def _explain_absence(chosen: list[str]) -> None:
    if error := survey().error:
        ui.panel("message", str(error), "warning")
    elif absent := [name for name in chosen if name not in members()]:
        ui.panel("message", f"Not in the lab now: {', '.join(absent)}.", "warning")
