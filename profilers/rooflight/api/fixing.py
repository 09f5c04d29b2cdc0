"""Tries fixes on a copy of a model."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from rooflight.api import cache
from rooflight.api.files import File
from rooflight.execution.control import Control
from rooflight.experiments.fix.results import FixReport
from rooflight.experiments.fix.trial import try_fixes
from rooflight.models.samples import PREFIX
from rooflight.records.run import Run
from rooflight.records.spec import RunSpec

DTYPE_FIX = "narrow-dtype"  # the one fix that trades accuracy for speed, and so needs an error budget


def fix(
    spec: RunSpec, out: File, control: Control, *, only: Sequence[str] = (), error_budget: float | None = None
) -> FixReport:
    """Tries fixes in turn, and writes a model with those that were kept.

    Args:
        spec: The model, and how to measure it. Its dtype is the one to try converting to.
        out: Where to write the fixed model.
        control: Hears of progress, and can cancel.
        only: The ids of the fixes to try. They are kept if the outputs match, whether or not they are faster.
        error_budget: The relative L2 error that an output may have. Without it, only rounding is allowed.

    Returns:
        What was tried, and the files that were written.

    Raises:
        RooflightError: The model cannot be measured. A bad `out`, id or budget is refused before measuring.
    """
    return try_fixes(spec, Path(out), tuple(only), error_budget, control)


def fix_into_cache(
    spec: RunSpec, control: Control, *, only: Sequence[str] = (), error_budget: float | None = None
) -> tuple[FixReport, list[Path]]:
    """Does what `fix` does, but writes into the cache. Returns the report and the fixed model's files."""
    name = f"{Path(spec.model.removeprefix(PREFIX)).stem}-fixed.onnx"
    report, folder = cache.fill_new_folder(
        "fixed", lambda draft: fix(spec, draft / name, control, only=only, error_budget=error_budget)
    )
    return report, [folder / Path(file).name for file in report.files]


def spec_for_fixed_model(run: Run, fixed_model: Path, kept_fixes: Sequence[str]) -> RunSpec:
    """Returns the request that does a run's work on the fixed model.

    It gives every shape in full, because a sample's preset sizes and the dimensions' names may be gone.
    """
    shapes = {info.name: info.shape for info in run.inputs if info.shape}
    dtype = "as-is" if DTYPE_FIX in kept_fixes else run.spec.dtype
    return replace(run.spec, model=str(fixed_model), dtype=dtype, dims={}, shapes=shapes, phase=None, tokens=None)
