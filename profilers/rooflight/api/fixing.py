"""Tries fixes on a copy of a model."""

from pathlib import Path

from msgspec.structs import replace

from rooflight.api import cache
from rooflight.api.files import File
from rooflight.execution.control import Control
from rooflight.experiments.fix.request import DEFAULT_TIME_BUDGET_S, FixRequest
from rooflight.experiments.fix.results import PRECISION, FixReport
from rooflight.experiments.fix.trial import try_fixes
from rooflight.models.samples import PREFIX
from rooflight.records.spec import RunSpec

__all__ = ["DEFAULT_TIME_BUDGET_S", "DTYPE_FIX", "FixRequest", "fix", "fix_into_cache", "spec_for_fixed_model"]

DTYPE_FIX = PRECISION  # the fix that trades accuracy for speed, and so needs an error budget


def fix(spec: RunSpec, out: File, request: FixRequest, control: Control) -> FixReport:
    """Tries fixes in turn, and writes a model with those that were kept.

    Args:
        spec: The model, and how to run it.
        out: Where to write the fixed model.
        request: What to try, and within which budgets.
        control: Hears of progress. If it cancels, the best checked result so far is written.

    Returns:
        What was tried, and the files that were written.

    Raises:
        RooflightError: The model cannot be measured. A bad `out`, id or budget is refused before measuring.
        Cancelled: It was cancelled before any fix was kept.
    """
    return try_fixes(spec, Path(out), request, control)


def fix_into_cache(spec: RunSpec, request: FixRequest, control: Control) -> FixReport:
    """Does what `fix` does, but writes into the cache."""
    name = f"{Path(spec.model.removeprefix(PREFIX)).stem}-fixed.onnx"
    report, folder = cache.fill_new_folder("fixed", lambda draft: fix(spec, draft / name, request, control))
    files = tuple(str(folder / Path(file).name) for file in report.files)
    return replace(report, out=files[0] if files else None, files=files)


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
