"""The form that measures the request on several providers or dtypes now, in turns."""

from collections.abc import Sequence
from functools import partial
from itertools import product

from msgspec.structs import replace

from rooflight.errors import RooflightError
from rooflight.records.spec import RunSpec
from rooflight_app.workbench import jobs, tasks
from rooflight_app.workbench.parts import request_form, target_picker, ui


def show() -> None:
    """Draws the form, and starts its job."""
    request_form.show("Compare", "Comparing", _choices)


def _choices(_: request_form.Checked) -> request_form.Planner:
    providers, dtypes = target_picker.show_several(second_dtype="fp16")
    ui.panel("soft", "Each combination is profiled; then all are timed in turns.")
    return partial(_plan, list(product(providers, dtypes)))


def _plan(targets: list[tuple[str, str]], specs: Sequence[RunSpec]) -> jobs.Steps:
    if len(targets) < 2:
        raise RooflightError("too-few-sides", "Choose providers and dtypes that make two or more combinations.")
    races = [[replace(spec, provider=provider, dtype=dtype) for provider, dtype in targets] for spec in specs]
    return partial(tasks.race_phases, races)
