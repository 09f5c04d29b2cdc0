"""The jobs that run a request from the browser. Each checks that the browser may ask for it, then calls the API."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from rooflight.api import comparing, fixing, profiling, sweeping, traces
from rooflight.api.results import OpenedResult
from rooflight.api.types import Comparison, Control, FixReport
from rooflight.records.run import Run
from rooflight.records.spec import RunSpec
from rooflight_app.workbench.access import permit
from rooflight_app.workbench.jobs import Link
from rooflight_app.workbench.opened import remember


def compare(specs: Sequence[RunSpec], control: Control) -> Comparison:
    return comparing.compare_interleaved([permit(spec) for spec in specs], control)


def profile_phases(specs: Sequence[RunSpec], control: Control) -> Iterator[list[Link]]:
    """Yields the link to the last phase that was measured, whose page shows the other one too."""
    run_ids = [remember(opened) for opened in profiling.profile_phases([permit(spec) for spec in specs], control)]
    yield [Link("Open the result", "Results", {"run": run_ids[-1]})]


def race_phases(races: Sequence[Sequence[RunSpec]], control: Control) -> Iterator[list[Link]]:
    """Runs a race for each phase of a decoder, or a single one."""
    links: list[Link] = []
    for specs in races:
        race = compare(specs, _within_phase(specs[0], control))
        links = [*links, _link_to("race", race.id, specs[0])]
        yield links


def sweep_phases(specs: Sequence[RunSpec], control: Control, **axes: Any) -> Iterator[list[Link]]:
    """Runs a sweep for each phase of a decoder, or a single one. A cancelled sweep returns its finished cells."""
    links: list[Link] = []
    for spec in specs:
        sweep = sweeping.sweep(permit(spec), _within_phase(spec, control), **axes)
        links = [*links, _link_to("sweep", sweep.id, spec)]
        yield links
        if sweep.skipped:
            return


def race_again(runs: Sequence[Run], control: Control) -> Iterator[list[Link]]:
    for run in runs:
        permit(run.spec)
    yield [Link("Open the race", "Compare", {"result": comparing.race_again(runs, control).id})]


def profile_other_phase(run: Run, control: Control) -> str:
    permit(run.spec)
    return remember(profiling.profile_other_phase(run, control))


def fix(run: Run, request: fixing.FixRequest, control: Control) -> FixReport:
    return fixing.fix_into_cache(permit(run.spec), request, control, run)


def fix_again(stored: OpenedResult, request: fixing.FixRequest, control: Control) -> Iterator[list[Link]]:
    assert isinstance(stored.value, FixReport)
    permit(stored.value.spec)
    yield [Link("Open the fix", "Results", {"result": fixing.fix_again(stored, request, control).id})]


def profile_fixed(stored: OpenedResult, control: Control) -> Iterator[list[Link]]:
    """Profiles a trial's result, to compare with the run that it was tried from. The trial chose its options."""
    assert isinstance(stored.value, FixReport)
    permit(stored.value.spec)
    run_id = remember(profiling.profile(fixing.spec_for_fixed_model(stored.value), control))
    if stored.runs:
        yield [Link("Compare them", "Compare", {"runs": [stored.runs[0].run.id, run_id]})]
    else:
        yield [Link("Open the result", "Results", {"run": run_id})]


def import_trace(
    path: Path, model: str | None, dram_gbps: float | None, gflops: float | None, control: Control
) -> Iterator[list[Link]]:
    """Imports an uploaded trace. A model that is not the traced one is refused."""
    opened = traces.import_trace(path, control, model=model, dram_gbps=dram_gbps, gflops=gflops, must_match=True)
    yield [Link("Open the result", "Results", {"run": remember(opened)})]


def _within_phase(spec: RunSpec, control: Control) -> Control:
    return control.within(spec.phase.capitalize()) if spec.phase else control


def _link_to(kind: str, result_id: str, spec: RunSpec) -> Link:
    return Link(f"Open the {spec.phase} {kind}" if spec.phase else f"Open the {kind}", "Compare", {"result": result_id})
