"""The form that sweeps the request over providers, dtypes, a dimension and thread counts."""

from collections.abc import Sequence
from functools import partial

import streamlit as st
from msgspec.structs import replace

from rooflight.api import models
from rooflight.api.parsing import parse_numbers
from rooflight.errors import RooflightError
from rooflight.records.spec import RunSpec
from rooflight_app.workbench import jobs, request, tasks
from rooflight_app.workbench.controls import label
from rooflight_app.workbench.parts import fields, machine_picker, request_form, target_picker, ui

_NO_DIMENSION = "No dimension"
_TOKENS = "The number of tokens"


def show() -> None:
    """Draws the form, and starts its job."""
    request_form.show("Sweep", "Sweeping", _choices)


def _choices(checked: request_form.Checked) -> request_form.Planner:
    machines = machine_picker.show_several(offer_this_machine=False)
    if len(machines) > 1:
        fields.checkbox(
            "spread", "Spread the cells over them", help="Like machines share the work: each cell runs once."
        )
    on = ("+" if request.current().spread else ",").join(filter(None, machines)) or None
    providers, dtypes = target_picker.show_several("int8-dynamic", machines)
    dimensions = [_TOKENS] if any(spec.tokens for spec in checked.specs) else []
    dimensions += models.free_dimensions(checked.specs)
    with st.container(horizontal=True, wrap=False):
        fields.select("sweep_dimension", "Dimension", [_NO_DIMENSION, *dimensions], placeholder=_NO_DIMENSION)
        fields.text("sweep_sizes", "Sizes", placeholder="1, 16, 256", width=130)
        fields.text("sweep_threads", "Thread counts", placeholder="1, 2", width=100)
    fields.checkbox("fresh", label("--fresh"))
    asked = request.current()
    if asked.sweep_sizes or asked.sweep_threads:
        ui.panel("soft", "These sizes and thread counts replace the ones that the rest of the page shows.")
    dimension = asked.sweep_dimension
    return partial(_plan, on, providers, dtypes, dimension if dimension in dimensions else None)


def _plan(
    on: str | None, providers: list[str], dtypes: list[str], dimension: str | None, specs: Sequence[RunSpec]
) -> jobs.Steps:
    asked = request.current()
    if not providers or not dtypes:
        raise RooflightError("nothing-to-sweep", "Choose at least one provider and one dtype.")
    sizes = parse_numbers(asked.sweep_sizes, "“Sizes”")
    if bool(dimension) != bool(sizes):
        raise RooflightError(
            "incomplete-axis", "To sweep a dimension, choose it and give its sizes; or else leave both empty."
        )
    return partial(
        tasks.sweep_phases,
        [replace(spec, on=on) for spec in specs],
        providers=providers,
        dtypes=dtypes,
        dims={dimension: sizes} if dimension and dimension != _TOKENS else {},
        tokens=sizes if dimension == _TOKENS else (),
        threads=parse_numbers(asked.sweep_threads, "“Thread counts”"),
        fresh=asked.fresh,
    )
