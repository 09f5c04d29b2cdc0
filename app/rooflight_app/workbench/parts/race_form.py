"""The form that measures several providers or dtypes now, in turns."""

from functools import partial
from itertools import product

import streamlit as st

from rooflight.records.spec import DTYPES, RunSpec
from rooflight_app.workbench import tasks
from rooflight_app.workbench.parts import comparison, model_inputs, model_picker, progress, target_picker, ui


def show() -> None:
    """Draws the form, and starts its job."""
    key = progress.key_in("comparison")
    left, right = st.columns([11, 10])
    with left, st.container(border=True, height="stretch"):
        source = model_picker.pick()
    with right, st.container(border=True, height="stretch", vertical_alignment="distribute"), ui.failures():
        providers = st.pills(
            "Providers", target_picker.available(), selection_mode="multi", default=target_picker.available()[:1]
        )
        dtypes = st.pills("Dtypes", DTYPES, selection_mode="multi", default=["as-is", "fp16"])
        specs = [
            model_inputs.with_edited_sizes(RunSpec(source, provider, dtype))
            for provider, dtype in product(providers, dtypes)
        ]
        ui.panel(
            "soft",
            "Each is profiled at the sizes set under Profile; then all are timed in turns.",
        )
        if st.button(
            "Compare", type="primary", width="stretch", disabled=not source or len(specs) < 2 or progress.running(key)
        ):
            progress.begin("comparison", "Comparing", partial(tasks.compare, specs))
    if result := progress.outcome(key):
        comparison.show(result)
