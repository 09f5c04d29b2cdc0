"""Profile: choose a model, a provider and a dtype, and press the button."""

from functools import partial

from rooflight_app.workbench import tasks
from rooflight_app.workbench.parts import request_form, target_picker, ui

_TAGLINE = "See each op's time and bandwidth, what limits it, and what would make it faster."


def show() -> None:
    ui.panel("hero", "Where does the time go?", _TAGLINE)
    request_form.show("Profile", "Profiling", _choices)


def _choices(_: request_form.Checked) -> request_form.Planner:
    target_picker.show_one()
    return lambda specs: partial(tasks.profile_phases, specs)
