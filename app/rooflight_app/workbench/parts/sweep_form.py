"""The form that sweeps over providers, dtypes, a dimension and thread counts."""

from functools import partial

import streamlit as st

from rooflight.api import models
from rooflight.api.parsing import parse_numbers
from rooflight.errors import RooflightError
from rooflight.records.spec import DTYPES, Phase, RunSpec
from rooflight_app.workbench import tasks
from rooflight_app.workbench.controls import label
from rooflight_app.workbench.parts import model_picker, progress, target_picker, ui

_PHASES: dict[str, Phase] = {"tokens, in prefill": "prefill", "cached tokens, in decode": "decode"}


def show() -> None:
    """Draws the form, and starts its job."""
    key = progress.key_in("sweep")
    left, right = st.columns([11, 10])
    with left, st.container(border=True, height="stretch"):
        source = model_picker.pick()
    with right, st.container(border=True, height="stretch"), ui.failures():
        _form(source, key)


def _form(source: str, key: str) -> None:
    providers = st.pills(
        "Providers", target_picker.available(), selection_mode="multi", default=target_picker.available()[:1]
    )
    dtypes = st.pills("Dtypes", DTYPES, selection_mode="multi", default=["as-is", "int8-dynamic"])
    model_picker.read(source)  # It refuses a model that the browser may not open.
    plan = models.plan_inputs(RunSpec(source))
    with st.container(horizontal=True, wrap=False):
        dim = st.selectbox("Dimension", [*(_PHASES if plan.decoding else ()), *plan.dims], None, placeholder="None")
        sizes_text = st.text_input("Sizes", placeholder="1, 16, 256", width=130)
        threads_text = st.text_input("Threads", placeholder="1, 2", width=80)
    fresh = st.checkbox(label("--fresh"))
    if st.button("Sweep", type="primary", width="stretch", disabled=progress.running(key)):
        sizes = parse_numbers(sizes_text, "“Sizes”")
        if bool(dim) != bool(sizes):
            raise RooflightError(
                "incomplete-axis", "To sweep a dimension, choose it and give its sizes; or else leave both empty."
            )
        phase = _PHASES.get(dim or "")
        sweep = partial(
            tasks.sweep,
            RunSpec(source, phase=phase),
            providers=providers,
            dtypes=dtypes,
            dims={dim: sizes} if dim and not phase else {},
            threads=parse_numbers(threads_text, "“Threads”"),
            tokens=sizes if phase else (),
            fresh=fresh,
        )
        progress.begin("sweep", "Sweeping", sweep)
