"""The jobs that run a request from the browser. Each checks that the browser may ask for it, then calls the API."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rooflight.api import comparing, fixing, profiling, sweeping, traces
from rooflight.api.results import OpenedResult
from rooflight.api.types import Comparison, Control, FixReport, Sweep
from rooflight.records.run import Run
from rooflight.records.spec import RunSpec
from rooflight_app.workbench.access import permit
from rooflight_app.workbench.opened import remember


def profile(specs: Sequence[RunSpec], control: Control) -> str:
    """Profiles each request, and returns the last run's id."""
    run_ids = [remember(opened) for opened in profiling.profile_phases([permit(spec) for spec in specs], control)]
    return run_ids[-1]


def compare(specs: Sequence[RunSpec], control: Control) -> Comparison:
    return comparing.compare_interleaved([permit(spec) for spec in specs], control)


def sweep(spec: RunSpec, control: Control, **axes: Any) -> Sweep:
    return sweeping.sweep(permit(spec), control, **axes)


def race_again(runs: Sequence[Run], control: Control) -> Comparison:
    for run in runs:
        permit(run.spec)
    return comparing.race_again(runs, control)


def profile_other_phase(run: Run, control: Control) -> str:
    permit(run.spec)
    return remember(profiling.profile_other_phase(run, control))


def fix(run: Run, request: fixing.FixRequest, control: Control) -> FixReport:
    return fixing.fix_into_cache(permit(run.spec), request, control, run)


def fix_again(stored: OpenedResult, request: fixing.FixRequest, control: Control) -> FixReport:
    assert isinstance(stored.value, FixReport)
    permit(stored.value.spec)
    return fixing.fix_again(stored, request, control)


def profile_fixed(report: FixReport, control: Control) -> str:
    """Profiles a trial's result, and returns the run's id. Its file and its options came from the trial."""
    permit(report.spec)
    return remember(profiling.profile(fixing.spec_for_fixed_model(report), control))


def import_trace(path: Path, model: str | None, dram_gbps: float | None, gflops: float | None, control: Control) -> str:
    """Imports an uploaded trace, and returns the run's id."""
    return remember(traces.import_trace(path, control, model=model, dram_gbps=dram_gbps, gflops=gflops))
