"""The form that Profile, Compare and Serve share: the whole request, and the button that acts on it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import streamlit as st

from rooflight.api import models
from rooflight.errors import RooflightError
from rooflight.records.spec import RunSpec
from rooflight.reporting import facts
from rooflight_app.workbench import access, jobs, request
from rooflight_app.workbench.controls import label
from rooflight_app.workbench.parts import (
    advanced,
    fields,
    model_inputs,
    model_picker,
    progress,
    real_inputs,
    ui,
    uploads,
)

# It takes a spec for each phase, and returns the job's work. It raises an error if the form is incomplete.
Planner = Callable[[Sequence[RunSpec]], jobs.Steps]


class Checked(NamedTuple):
    """As much of the request as could be read, and why the rest could not."""

    model: models.ModelSummary | None
    specs: Sequence[RunSpec] = ()
    plans: Sequence[models.InputPlan] = ()
    error: RooflightError | None = None


def show(button: str, doing: str, choices: Callable[[Checked], Planner], by_phase: bool = True) -> None:
    """Draws the form, and starts its job.

    Args:
        button: The button's label, which also names the job.
        doing: The word that leads the job's title, such as "Profiling".
        choices: Draws the controls that this form alone has.
        by_phase: Whether a decoder's phases are measured apart, and so can be chosen.
    """
    left, right = st.columns([11, 10])
    with left, st.container(border=True, height="stretch"):
        model_picker.show()
    checked = _check()
    with right, st.container(border=True, height="stretch", vertical_alignment="distribute"):
        with st.container():
            planner = choices(checked)
            if by_phase and checked.model and models.has_phases(request.current().model):
                _phase_controls()
        with st.container():
            _summary(checked, by_phase)
            _action(button, doing, checked, planner)
    with st.container(border=True, gap="xsmall"):
        if checked.model:
            model_inputs.show(checked.model, checked.plans)
            real_inputs.offer_bundled()
        real_inputs.show()
    advanced.show()


def _check() -> Checked:
    model = None
    try:
        model = model_picker.read()
        specs = [access.permit(spec) for spec in request.current().specs()]
        return Checked(model, specs, [models.plan_inputs(spec) for spec in specs])
    except Exception as error:
        return Checked(model, error=jobs.as_user_error(error))


def _phase_controls() -> None:
    asked = request.current()
    with st.container(horizontal=True):
        fields.pill("phase", label("--phase"), list(request.PHASES))
        if request.PHASES[asked.phase] and not asked.inputs:
            hint = "Prefill takes this many at once; decode makes one more after them."
            fields.required_number("tokens", label("--tokens"), 1, step=128, help=hint)


def _summary(checked: Checked, by_phase: bool) -> None:
    """Repeats beside the button what the rest of the page holds."""
    asked = request.current()
    chips = [f"Model: {checked.model.name}"] if checked.model else []
    chips += [facts.phase(plan.decoding) for plan in checked.plans if plan.decoding and by_phase]
    chips += [f"{name} = {size}" for name, size in (*asked.sizes.dims.items(), *asked.sizes.shapes.items())]
    if inputs := checked.specs[0].inputs if checked.specs else asked.own_inputs:
        chips.append(f"{label('--inputs')}: {real_inputs.describe(asked, inputs)}")
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        ui.panel("chip_row", [*chips, *advanced.describe_changes()])
        if asked != request.Request():
            st.button("Start over", size="small", on_click=request.reset, help="Puts the whole form back as it began.")


def _action(button: str, doing: str, checked: Checked, planner: Planner) -> None:
    """Shows the button or the job's progress, and whatever keeps the request from being measured."""
    steps, incomplete = None, None
    try:
        steps = None if checked.error else planner(checked.specs)
    except RooflightError as error:
        incomplete = error
    place = st.empty()
    if not progress.follow(button, (request.current(), checked.model)):
        with place:
            pressed = uploads.button_after_uploads(button, disabled=not steps)
        if pressed and steps and checked.model:
            progress.begin(button, f"{doing} {checked.model.name}", steps)
    if checked.error:
        ui.failure(checked.error)
    elif incomplete:
        ui.panel("message", str(incomplete))
    elif jobs.find(progress.key_in(button)) not in progress.on_this_page():  # A failure would say it again.
        too_long = filter(None, map(models.explain_too_long, checked.specs, checked.plans))
        if warning := next(too_long, None):
            ui.panel("message", str(warning), "warning")
