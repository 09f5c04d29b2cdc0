"""The form that measures the request on several providers or dtypes now, in turns."""

from collections.abc import Sequence
from functools import partial
from itertools import product

from msgspec.structs import replace

from rooflight.errors import RooflightError
from rooflight.records.spec import RunSpec
from rooflight_app.workbench import jobs, tasks
from rooflight_app.workbench.parts import machine_picker, request_form, target_picker, ui


def show() -> None:
    """Draws the form, and starts its job."""
    request_form.show("Compare", "Comparing", _choices)


def _choices(_: request_form.Checked) -> request_form.Planner:
    machines = machine_picker.show_several(offer_this_machine=True)
    providers, dtypes = target_picker.show_several("fp16", machines)
    if len(machines) > 1:
        ui.panel("soft", "Each combination is profiled on its machine. Machines cannot take turns, as one's sides do.")
    else:
        ui.panel("soft", "Each combination is profiled; then all are timed in turns.")
    # Of several machines, each takes the chosen providers that it has.
    targets = product(machines, providers, dtypes)
    return partial(
        _plan, [each for each in targets if len(machines) == 1 or each[1] in target_picker.available(each[0])]
    )


def _plan(targets: list[tuple[str | None, str, str]], specs: Sequence[RunSpec]) -> jobs.Steps:
    if len(targets) < 2:
        raise RooflightError("too-few-sides", "Choose providers and dtypes that make two or more combinations.")
    races = [[replace(spec, on=on, provider=name, dtype=dtype) for on, name, dtype in targets] for spec in specs]
    return partial(tasks.race_phases, races)
