"""Profiles several requests now, and then races them for the verdict."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from string import ascii_uppercase

from rooflight import units
from rooflight.analysis.analyse import analyse
from rooflight.backends.registry import find_provider
from rooflight.backends.static_dims import with_static_dims
from rooflight.errors import Cancelled, RooflightError
from rooflight.execution.control import Control
from rooflight.execution.lock import exclusive
from rooflight.experiments.compare.ab_benchmark import ab_benchmark
from rooflight.experiments.compare.compare import check_count, compare_runs
from rooflight.experiments.compare.gate import Limits, with_gate
from rooflight.experiments.compare.outputs import check_outputs
from rooflight.experiments.compare.results import Change, Comparison, FailedSide
from rooflight.experiments.profile import measure
from rooflight.measure.checks import check_spec
from rooflight.measure.prepare import open_context, prepare
from rooflight.records.run import Run
from rooflight.records.spec import RunSpec
from rooflight.store import history


def compare_now(specs: Sequence[RunSpec], control: Control, limits: Limits) -> Comparison:
    """Profiles each request and stores its run, then races them. A side that fails is left out, if two remain."""
    check_count(len(specs))
    for spec in specs:
        check_spec(spec)
        find_provider(spec.provider)
    if any(spec.on is not None for spec in specs):
        from rooflight.experiments.lab.race import compare_in_lab

        return compare_in_lab(specs, control, limits)
    return compare_here(specs, control, limits, lambda _, run: history.try_to_keep(run))


def compare_here(
    specs: Sequence[RunSpec], control: Control, limits: Limits, keep: Callable[[int, Run], Run]
) -> Comparison:
    """Does that on this machine. `keep` is given each side's index and run, and returns the run to compare."""
    measured: list[RunSpec] = []
    runs: list[Run] = []
    failures: list[FailedSide] = []
    with naming_stored_runs_if_cancelled(runs), exclusive(control, specs[0].timeout_s):
        for index, spec in enumerate(specs):
            try:
                run = measure(spec, control.within(ascii_uppercase[index]), metric_function=limits.metric_function)
                runs.append(keep(index, run))
                measured.append(spec)
            except RooflightError as error:
                failures.append(failed_side(spec, error))
                if len(specs) - len(failures) < 2:
                    raise nothing_to_compare(failures[-1], runs) from error
        comparison = compare_runs([analyse(run) for run in runs], race(measured, control, limits.fail_over), failures)
        return with_gate(comparison, limits, check_outputs(measured, comparison.names, limits, control))


def race(specs: Sequence[RunSpec], control: Control, fail_over: float | None = None) -> list[Change]:
    """Prepares each request, and sets its latency against the first one's."""
    with exclusive(control, specs[0].timeout_s), ExitStack() as stack:
        sessions = []
        for spec in specs:
            context = stack.enter_context(open_context(spec, control))
            prepared = prepare(context)
            sessions.append(with_static_dims(prepared, context).session_for(prepared))
        return ab_benchmark(sessions, context.executor, fail_over=fail_over)


def failed_side(spec: RunSpec, error: RooflightError) -> FailedSide:
    name = ", ".join(filter(None, [Path(spec.model).name, spec.on, spec.provider, spec.dtype]))
    return FailedSide(name, error.diagnostic)


@contextmanager
def naming_stored_runs_if_cancelled(runs: list[Run]) -> Iterator[None]:
    try:
        yield
    except Cancelled:
        if runs:
            raise Cancelled(f"The history has the {units.count(len(runs), 'run')} that had finished.") from None
        raise


def nothing_to_compare(failure: FailedSide, runs: Sequence[Run]) -> RooflightError:
    """The error keeps its cause's code, and its parameter `run` is the id of the side that was measured, if any was."""
    template = "{side} could not be measured, which leaves nothing to compare. {cause}"
    run_id = next((run.id for run in runs if history.contains(run.id)), None)
    if run_id:
        template += " The side that was measured is stored as run {run}."
    return RooflightError(failure.error.code, template, side=failure.name, cause=failure.error, run=run_id)
