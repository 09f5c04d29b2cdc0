"""A stored result of any kind, on a page of its own."""

from functools import partial

import streamlit as st

from rooflight.api import results
from rooflight.api.fixing import FixRequest
from rooflight.api.results import OpenedResult
from rooflight.api.types import Comparison, Confirmation, Generation, Sweep, Throughput
from rooflight.errors import RooflightError
from rooflight.reporting.export import serving
from rooflight_app.workbench import routes, tasks
from rooflight_app.workbench.opened import local_time
from rooflight_app.workbench.parts import (
    comparison,
    deleted,
    document,
    experiment,
    exports,
    fix_result,
    progress,
    sweep_result,
    ui,
)


def show(result_id: str) -> None:
    try:
        stored = results.open_result(result_id)
    except RooflightError as error:
        deleted.explain(result_id, error)
        return
    _heading(stored)
    result = stored.value
    if isinstance(result, Comparison):
        comparison.offer_race(stored.runs, st.container(horizontal=True))
        comparison.show(result)
    elif isinstance(result, Sweep):
        sweep_result.show(result)
    elif isinstance(result, Confirmation):
        _experiment(stored, result)
    elif isinstance(result, Throughput | Generation):
        document.show(serving.of_result(result))
    else:
        _fix(stored)
    # A fix says by itself that its model has gone, in place of the download.
    if missing := [str(each) for each in stored.missing if each.code != "fixed-model-gone"]:
        ui.panel("remarks", missing, ())


def _heading(stored: OpenedResult) -> None:
    entry = stored.entry
    title = entry.label or f"{entry.kind.capitalize()}: {entry.model}"
    named = [entry.kind, entry.model] if entry.label else []
    chips = filter(None, [*named, entry.provider, entry.dtype, *entry.sizes, local_time(entry)])
    with st.container(horizontal=True, vertical_alignment="center", wrap=False):
        ui.panel("heading", title, list(chips), _caveats(stored))
        if routes.page_of_result(entry.kind) == "Compare":
            routes.link("Compare", "Compare others")
        elif routes.page_of_result(entry.kind) == "Serve":
            routes.link("Serve", "Measure another", **({"mode": "Generate"} if entry.kind == "generation" else {}))
        elif stored.runs:
            routes.link("Results", "Open the run", run=stored.runs[0].run.id)
        exports.result_menu(stored)


def _caveats(stored: OpenedResult) -> tuple[str, ...]:
    result = stored.value
    return result.variants[0].provider.caveats if isinstance(result, Throughput | Generation) else ()


def _experiment(stored: OpenedResult, confirmation: Confirmation) -> None:
    with st.container(border=True):
        ui.panel("section", confirmation.subject)
        experiment.show_outcome(confirmation)
        routes.link("Results", "Open the op", run=stored.runs[0].run.id, op=str(confirmation.kernels[0]))
    if confirmation.warnings:
        ui.panel("warnings", confirmation.warnings)


def _fix(stored: OpenedResult) -> None:
    def retry(request: FixRequest) -> None:
        progress.begin(form, "Trying the fix again", partial(tasks.fix_again, stored, request))

    form = f"again-{stored.entry.id}"
    progress.follow(form, None)
    with st.container(border=True):
        fix_result.show(stored, "page", retry)
