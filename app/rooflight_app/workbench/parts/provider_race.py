"""The Providers page's race: one model on several providers, and in a lab on several machines."""

from functools import partial

import streamlit as st
from msgspec.structs import replace

from rooflight.api import models
from rooflight.api.types import Comparison
from rooflight.records.spec import RunSpec
from rooflight.reporting.charts import standings
from rooflight_app.workbench import request, routes, tasks
from rooflight_app.workbench.parts import machine_picker, progress, target_picker, ui

_SAMPLE = "mobilenet-v2"
_OWN_MODEL = "Profile's model"
_MAX_MACHINES_AT_FIRST = 6


def show() -> None:
    """Draws the controls, and the race's progress or its standings."""
    members = list(machine_picker.members())
    names = list(dict.fromkeys(name for on in [None, *members] for name in target_picker.available(on)))
    choices = [*([_OWN_MODEL] if request.current().own_model else []), *models.list_samples()]
    with st.container(horizontal=True, vertical_alignment="center"):
        how = "timed in turns if all are on one machine" if members else "timed in turns"
        ui.panel("section", "Race", f"The same model and inputs on each provider, {how}.")
        machines = _choose_machines(members)
        chosen = st.pills("Providers", names, selection_mode="multi", default=names, label_visibility="collapsed")
        model = st.selectbox("Sample", choices, choices.index(_SAMPLE), label_visibility="collapsed", width=190)
        sides = [(on, name) for on in machines for name in chosen if name in target_picker.available(on)]
        # A result is shown only under the choices that it is for.
        key = progress.key_in(f"race {request.current().model if model == _OWN_MODEL else model} {sides}")
        is_ready = len(sides) > 1 and not progress.running(key)
        if st.button("Start the race", type="primary", icon=":material/flag:", disabled=not is_ready):
            specs = [_spec(model, on, name) for on, name in sides]
            progress.begin_as(key, f"Racing {model}", partial(tasks.compare, specs))
    if result := progress.outcome(key):
        _show_result(result)


def _choose_machines(members: list[str]) -> list[str | None]:
    if not members:
        return [None]
    offered = [machine_picker.THIS_MACHINE, *members]
    default = offered[:_MAX_MACHINES_AT_FIRST]
    chosen = st.pills("Machines", offered, selection_mode="multi", default=default, label_visibility="collapsed")
    return [None if name == machine_picker.THIS_MACHINE else name for name in chosen]


def _spec(model: str, on: str | None, provider: str) -> RunSpec:
    """Of Profile's request it takes the model and its inputs. The other settings may suit only one provider."""
    if model != _OWN_MODEL:
        return RunSpec(models.sample_source(model), provider, on=on)
    own = request.current().specs()[0]
    sizes = {"dims": own.dims, "shapes": own.shapes, "phase": own.phase, "tokens": own.tokens}
    return replace(RunSpec(own.model, provider, inputs=own.inputs, on=on), **sizes)


def _show_result(result: Comparison) -> None:
    ui.chart(standings, standings.draw(result), "standings")
    if result.spans_machines:
        ui.panel("soft", result.method)
    for analysis in result.analyses:
        run = analysis.run
        if remarks := [*run.provider.caveats, *filter(None, [analysis.dtype_truth])]:
            ui.panel("soft", f"{', '.join(filter(None, [run.spec.on, run.provider.used]))}: {'; '.join(remarks)}")
    if notable := [each for each in result.warnings if each.code in ("side-failed", "run-warning")]:
        ui.panel("warnings", notable)
    routes.link("Compare", "See where the difference comes from", result=result.id)
