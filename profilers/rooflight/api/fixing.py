"""Tries fixes on a copy of a model."""

from pathlib import Path

from msgspec.structs import replace

from rooflight.api import cache, results
from rooflight.api.files import File
from rooflight.api.result_bodies import FixBody, new_entry
from rooflight.api.runs import check_model_unchanged
from rooflight.execution.control import Control
from rooflight.experiments.fix.request import DEFAULT_TIME_BUDGET_S, FixRequest
from rooflight.experiments.fix.results import PRECISION, FixReport
from rooflight.experiments.fix.trial import try_fixes
from rooflight.experiments.lab.refusals import refuse_remote
from rooflight.models.file import open_model
from rooflight.models.fingerprint import check_unchanged, model_info
from rooflight.models.samples import PREFIX
from rooflight.records.run import ModelInfo, Run
from rooflight.records.spec import RunSpec
from rooflight.reporting import facts

__all__ = [
    "DEFAULT_TIME_BUDGET_S",
    "DTYPE_FIX",
    "FixRequest",
    "fix",
    "fix_again",
    "fix_into_cache",
    "request_of",
    "spec_for_fixed_model",
]

DTYPE_FIX = PRECISION  # the fix that trades accuracy for speed, and so needs an error budget


def fix(spec: RunSpec, out: File, request: FixRequest, control: Control) -> FixReport:
    """Tries fixes in turn, and writes a model with those that were kept.

    Args:
        spec: The model, and how to run it.
        out: Where to write the fixed model.
        request: What to try, and within which budgets.
        control: Hears of progress. If it cancels, the best checked result so far is written.

    Returns:
        What was tried, and the files that were written. It is stored.

    Raises:
        RooflightError: The model cannot be measured. A bad `out`, id or budget is refused before measuring.
        Cancelled: It was cancelled before any fix was kept.
    """
    refuse_remote(spec, "Fixing a model")
    original = _identify(spec)
    return _store(try_fixes(spec, Path(out), request, control), request, original, None)


def fix_into_cache(spec: RunSpec, request: FixRequest, control: Control, run: Run | None = None) -> FixReport:
    """Does what `fix` does, but writes into the cache.

    If the fix is tried from a stored `run`, its model must still be the same, and the result names that run.
    """
    refuse_remote(spec, "Fixing a model")
    if run:
        check_model_unchanged(run)
    original = (run.spec.model, run.model) if run else _identify(spec)
    name = f"{Path(spec.model.removeprefix(PREFIX)).stem}-fixed.onnx"
    report, folder = cache.fill_new_folder("fixed", lambda draft: try_fixes(spec, draft / name, request, control))
    files = tuple(str(folder / Path(file).name) for file in report.files)
    return _store(replace(report, out=files[0] if files else None, files=files), request, original, run)


def request_of(fix: results.OpenedResult) -> FixRequest:
    """Returns the request of a stored fix. A metric that was a Python function is not stored."""
    body = fix.body
    assert isinstance(body, FixBody)
    return FixRequest(body.only, body.error_budget, body.time_budget_s, body.keep, body.other_providers)


def fix_again(fix: results.OpenedResult, request: FixRequest, control: Control) -> FixReport:
    """Repeats a stored fix with another request, into the cache, if its model is still the same."""
    body = fix.body
    assert isinstance(body, FixBody)
    check_unchanged(body.model_path, body.model)
    run = fix.runs[0].run if fix.runs else None
    return fix_into_cache(replace(body.report.spec, model=body.model_path), request, control, run)


def spec_for_fixed_model(report: FixReport) -> RunSpec:
    """Returns the request that runs the written model at the trial's sizes, under the settings that it chose.

    It gives every shape in full, because a sample's preset sizes and the dimensions' names may be gone.
    """
    assert report.out and report.settings
    spec = report.spec
    if not spec.inputs:  # Real inputs set the sizes just as they did in the trial.
        shapes = {info.name: info.shape for info in report.inputs if info.shape}
        spec = replace(spec, dims={}, shapes=shapes, phase=None, tokens=None)
    return replace(
        spec,
        model=report.out,
        dtype="as-is",
        provider=report.settings.provider,
        threads=report.settings.threads,
        optimization=report.settings.optimization,
        options=report.settings.options,
    )


def _identify(spec: RunSpec) -> tuple[str, ModelInfo]:
    """Returns where the model is, from any working folder, and what it holds now."""
    model = open_model(spec.model)
    return spec.model if spec.model.startswith(PREFIX) else str(model.path), model_info(model)


def _store(report: FixReport, request: FixRequest, original: tuple[str, ModelInfo], run: Run | None) -> FixReport:
    entry = replace(
        new_entry("fix", report.headline, report.warnings, ()),
        model=report.model,
        provider=report.provider,
        dtype=report.spec.dtype,
        sizes=(facts.sizes(report.inputs),),
    )
    report = replace(report, id=entry.id)
    path, model = original
    body = FixBody(
        report,
        model,
        path,
        request.only,
        request.error_budget,
        request.time_budget_s,
        request.keep,
        request.other_providers,
    )
    return replace(report, warnings=(*report.warnings, *results.store(entry, body, [run] if run else [])))
