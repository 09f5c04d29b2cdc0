"""Works out whether the sides of a comparison are stored runs or models, and compares them accordingly."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from rooflight.analysis.analyse import analyse
from rooflight.errors import RooflightError
from rooflight.execution.control import Control
from rooflight.experiments.compare.compare import compare_runs
from rooflight.experiments.compare.gate import Limits, with_gate
from rooflight.experiments.compare.results import Check, Comparison
from rooflight.experiments.lab.refusals import refuse_remote
from rooflight.records.run import Run
from rooflight.records.spec import RunSpec
from rooflight.store import history, runs
from rooflight.store.paths import user_path


def compare_sides(
    sides: Sequence[str | Run],
    base: RunSpec,
    providers: Sequence[str],
    dtypes: Sequence[str],
    limits: Limits,
    control: Control,
) -> Comparison:
    """Compares stored runs, or measures models now.

    Give one model, provider, dtype and machine for all sides, or one for each.
    """
    limits.check()
    models = [side for side in sides if isinstance(side, str) and _is_model(side)]
    if not models:
        for_outputs = {} if limits.max_error is None else {"inputs": base.inputs, "metric": base.metric}
        if providers or dtypes or base != replace(RunSpec(base.model), **for_outputs):
            raise RooflightError(
                "options-for-stored-runs",
                "Options for measuring do not apply to stored runs. Leave them out, or compare models instead.",
            )
        comparison = compare_runs([analyse(side if isinstance(side, Run) else history.find(side)) for side in sides])
        return with_gate(comparison, limits, _check_stored_outputs(comparison, base, limits, control))
    if len(models) < len(sides):
        raise RooflightError(
            "runs-mixed-with-models",
            "{model} is not a stored run, but another side is. Give only runs, or only models to measure now.",
            model=models[0],
        )
    from rooflight.experiments.compare.race import compare_now
    from rooflight.experiments.lab.machines import split_places

    places: Sequence[str | None] = [None] if base.on is None else split_places(base.on)
    columns: tuple[Sequence[Any], ...] = (models, providers or [base.provider], dtypes or [base.dtype], places)
    count = max(map(len, columns))
    if any(len(column) not in (1, count) for column in columns):
        raise RooflightError(
            "uneven-sides",
            "There are {count} sides. Give one model, provider, dtype and machine for all, or one for each.",
            count=count,
        )
    rows = zip(*(column if len(column) == count else [column[0]] * count for column in columns), strict=True)
    return compare_now([replace(base, model=m, provider=p, dtype=d, on=on) for m, p, d, on in rows], control, limits)


def _check_stored_outputs(comparison: Comparison, base: RunSpec, limits: Limits, control: Control) -> list[Check]:
    """A run holds no outputs, so its model is run again, on the inputs in `base` or else on the first run's."""
    if limits.max_error is None:
        return []
    from rooflight.experiments.compare.outputs import check_outputs  # Only measuring needs ONNX.
    from rooflight.models.fingerprint import check_unchanged

    stored = [analysis.run for analysis in comparison.analyses]
    for run in stored:
        if run.imported_from:
            raise RooflightError(
                "outputs-unknown", "{--max-error} needs outputs, and a trace has none. Give the models."
            )
        refuse_remote(run.spec, "Running a stored run's model again for its outputs")
        try:
            check_unchanged(run.spec.model, run.model)
        except RooflightError as error:
            template = "A run holds no outputs, so {--max-error} needs its model. {cause}"
            raise RooflightError(error.code, template, cause=error) from None
    first = replace(stored[0].spec, metric=base.metric)
    if base.inputs:
        first = replace(first, inputs=base.inputs, dims={}, shapes={}, phase=None, tokens=None)
    return check_outputs([first, *(run.spec for run in stored[1:])], comparison.names, limits, control)


def _is_model(side: str) -> bool:
    path = user_path(side)
    if side.startswith("sample:") or path.is_dir():
        return True
    return not runs.looks_like_run(path) if path.is_file() else path.suffix.lower() in (".onnx", ".zip")
