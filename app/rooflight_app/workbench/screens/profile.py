"""Profile: choose a model, a provider and a dtype, and press the button."""

from functools import partial

import streamlit as st
from msgspec.structs import replace

from rooflight.api import models
from rooflight.errors import RooflightError
from rooflight.records.spec import Phase, RunSpec
from rooflight_app.workbench import jobs, routes, tasks
from rooflight_app.workbench.controls import label
from rooflight_app.workbench.parts import advanced, model_inputs, model_picker, progress, target_picker, ui

_PHASES: dict[str, tuple[Phase, ...]] = {
    "Both": ("prefill", "decode"),
    "Prefill": ("prefill",),
    "Decode": ("decode",),
    "From sizes": (),
}
DEFAULT_TOKENS = 128
_TAGLINE = "See each op's time and bandwidth, what limits it, and what would make it faster."


def show() -> None:
    key = progress.key_in("job")
    if (job := jobs.find(key)) and not job.running and job.result:
        routes.remember("job", None)
        routes.go("Results", run=job.result)
    ui.panel("hero", "Where does the time go?", _TAGLINE)
    left, right = st.columns([11, 10])
    with left, st.container(border=True, height="stretch"):
        source = model_picker.pick()
    with right, st.container(border=True, height="stretch", vertical_alignment="distribute"):
        settings, action = st.container(), st.container()
    with action:
        pressed = not progress.running(key) and st.button("Profile", type="primary", width="stretch")
        status = st.empty()
        with status.container():
            progress.outcome(key)
    with settings:
        spec = target_picker.pick(RunSpec(source))
    try:
        model = model_picker.read(source)
        with settings:
            specs = _by_phase(spec)
        with st.container(border=True, gap="xsmall"):
            model_inputs.show(model, specs[-1])
        tuned = advanced.apply(spec)
        if pressed:
            specs = [
                model_inputs.with_edited_sizes(replace(tuned, phase=each.phase, tokens=each.tokens)) for each in specs
            ]
            progress.begin("job", f"Profiling {model.name}", partial(tasks.profile, specs))
    except RooflightError as error:
        with st.container() if progress.running(key) else status:
            ui.failure(error)


def _by_phase(spec: RunSpec) -> list[RunSpec]:
    """Returns a request for each phase of a decoder, unless the user or the model's own sizes say otherwise."""
    possible = [
        phase for phase in _PHASES["Both"] if models.runs_as_decoder(replace(spec, phase=phase, tokens=DEFAULT_TOKENS))
    ]
    if len(possible) < 2:
        return [spec]
    with st.container(horizontal=True):
        choice = st.segmented_control(
            label("--phase"), list(_PHASES), default="Both", required=True, key="phase", persist_state="session"
        )
        tokens = st.number_input(
            label("--tokens"),
            1,
            value=DEFAULT_TOKENS,
            step=128,
            disabled=not _PHASES[choice],
            key="tokens",
            persist_state="session",
            help="Prefill takes this many at once; decode makes one more after them.",
        )
    return [replace(spec, phase=phase, tokens=tokens) for phase in _PHASES[choice]] or [spec]
