"""The public functions. Each raises `RooflightError`, whose message names the cause and the next step.

They import the measuring half only when called, so that `load` needs no runtime and no ONNX.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from rooflight.api.arguments import File, FixedOptions, Model, Options, make_spec, source_of
from rooflight.errors import RooflightError
from rooflight.records.run import Run
from rooflight.reporting.progress import progress_bar
from rooflight.reporting.report import Report
from rooflight.store import history

if TYPE_CHECKING:
    from rooflight.experiments.confirm.results import Confirmation
    from rooflight.experiments.fix.results import FixReport
    from rooflight.reporting.comparison_report import ComparisonReport
    from rooflight.reporting.sweep_report import SweepReport


def profile(
    model: Model, provider: str = "cpu", dtype: str = "as-is", *, progress: bool = True, **options: Unpack[Options]
) -> Report:
    """Measures a model, and keeps the run in the history.

    `model` is a path, "sample:NAME", bytes or an onnx.ModelProto. The options are those of the command line:
    dims={"batch": 1}, shapes={"x": (1, 3, 224, 224)}, inputs={"x": array} or a file, phase, tokens, share_kv, seed,
    device, options={"key": "value"}, optimization, python, custom_ops, threads, runs, timeout_s, memory_limit_gb,
    dram_gbps and gflops.
    """
    from rooflight.experiments.profile import measure

    spec = make_spec(model, {**options, "provider": provider, "dtype": dtype})
    with progress_bar(progress) as control:
        return _report(history.try_to_keep(measure(spec, control)), spec.model)


def load(path: File) -> Report:
    """Opens a run file, or a stored run by its id."""
    return _report(history.find(os.fspath(path)))


def import_trace(
    trace: File, model: "Model | None" = None, *, dram_gbps: float | None = None, gflops: float | None = None
) -> Report:
    """Opens a profile that was recorded elsewhere. Its ceilings are yours to give."""
    from rooflight.experiments.import_trace.trace import import_trace

    source = None if model is None else source_of(model)
    run = import_trace(Path(trace).expanduser(), source, dram_gbps, gflops)
    return _report(history.try_to_keep(run), trace, source)


def compare(
    *sides: "Report | Model",
    provider: str | Sequence[str] = (),
    dtype: str | Sequence[str] = (),
    progress: bool = True,
    **options: Unpack[Options],
) -> "ComparisonReport":
    """Compares reports or run files with the first one; or models, which are then measured now, interleaved.

    For models, `provider` and `dtype` are one for all sides or one for each, and the options are those of `profile`.
    """
    from rooflight.experiments.compare.sides import compare_sides
    from rooflight.reporting.comparison_report import ComparisonReport

    named: list[str | Run] = [side._analysis.run if isinstance(side, Report) else source_of(side) for side in sides]
    with progress_bar(progress) as control:
        return ComparisonReport(
            compare_sides(named, make_spec("", options), _all(provider), _all(dtype), control),
            lambda run: _report(
                run, *(side for side in named if isinstance(side, str) and side.lower().endswith(".zip"))
            ),
        )


def sweep(
    model: Model,
    provider: str | Iterable[str] = "cpu",
    dtype: str | Iterable[str] = "as-is",
    *,
    dims: Mapping[str, int | Iterable[int]] | None = None,
    threads: int | Iterable[int] = (),
    tokens: int | Iterable[int] = (),
    fresh: bool = False,
    progress: bool = True,
    **options: Unpack[FixedOptions],
) -> "SweepReport":
    """Measures every combination. Cells that an earlier sweep finished are reused, unless `fresh`."""
    from rooflight.experiments.sweep import Axes, sweep
    from rooflight.reporting.sweep_report import SweepReport

    sizes = {name: [*map(int, _all(each))] for name, each in (dims or {}).items()}
    axes = Axes(_all(provider), _all(dtype), sizes, [*map(int, _all(threads))], [*map(int, _all(tokens))])
    with progress_bar(progress) as control:
        return SweepReport(sweep(make_spec(model, options), axes, control, fresh))


def fix(
    model: Model,
    out: File,
    provider: str = "cpu",
    dtype: str = "as-is",
    *,
    only: str | Iterable[str] = (),
    error_budget: float | None = None,
    progress: bool = True,
    **options: Unpack[Options],
) -> "FixReport":
    """Tries fixes on a copy of the model, and writes to `out` those that measurably help, or those named in `only`."""
    from rooflight.experiments.fix.trial import try_fixes

    spec = make_spec(model, {**options, "provider": provider, "dtype": dtype})
    with progress_bar(progress) as control:
        return try_fixes(spec, Path(out).expanduser(), tuple(_all(only)), error_budget, control)


def confirm(
    report: Report, *, kernel: str | None = None, pattern: str | None = None, progress: bool = True
) -> "Confirmation":
    """Tests a kernel's or a pattern's verdict, by replaying it alone beside a plain copy of the same bytes."""
    from rooflight.experiments.confirm import subject
    from rooflight.experiments.confirm.confirm import confirm

    if (kernel is None) == (pattern is None):
        raise RooflightError("Give either kernel= or pattern=. The report's `kernels` and `patterns` list them.")
    analysis = report._analysis
    chosen = subject.pattern_named(analysis, pattern) if pattern else subject.kernel_named(analysis, kernel or "")
    with progress_bar(progress) as control:
        return confirm(analysis, chosen, control)


def _report(run: Run, *sources: File | None) -> Report:
    """`sources` are files that the run does not name itself: a trace, or the zip that held the model."""
    named = [Path(source).expanduser().absolute() for source in sources if source]

    def list_files() -> list[Path]:
        from rooflight.models.files_read import files_read

        return [*named, *files_read(run.spec)]

    return Report(run, list_files)


def _all(one_or_many: object) -> list[Any]:
    return (
        list(one_or_many) if isinstance(one_or_many, Iterable) and not isinstance(one_or_many, str) else [one_or_many]
    )
