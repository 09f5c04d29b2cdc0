"""The public Python functions: a front end that turns arguments into a request, and results into reports.

Each imports its operation only when it is called, so that `load` needs no runtime and no ONNX.
"""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack, cast

from rooflight.api import runs
from rooflight.api.arguments import FixedOptions, Model, Options, SizedOptions, make_spec, model_source, split_metric
from rooflight.api.files import File, SourceFiles
from rooflight.coercion import as_dict, as_list, as_optional, as_path, invalid_argument
from rooflight.execution.control import Control
from rooflight.records.run import Run
from rooflight.reporting.progress import progress_bar
from rooflight.reporting.report import Report

if TYPE_CHECKING:
    from rooflight.api.results import Result
    from rooflight.api.types import Confirmation
    from rooflight.reporting.comparison_report import ComparisonReport
    from rooflight.reporting.doctor_report import DoctorReport
    from rooflight.reporting.fix_result import FixResult
    from rooflight.reporting.serving_reports import GenerationReport, ThroughputReport
    from rooflight.reporting.sweep_report import SweepReport


def profile(
    model: Model, provider: str = "cpu", dtype: str = "as-is", *, progress: bool = True, **options: Unpack[Options]
) -> Report:
    """Measures each op's time, bandwidth and limit, and stores the run in the history.

    Args:
        model: The path of a file, a folder or a zip; "sample:NAME"; bytes; or an `onnx.ModelProto`.
        provider: Where to run it, such as "cpu", "openvino" or "cuda". `rooflight providers` lists them.
        dtype: What to convert it to first: "as-is", "fp32", "fp16", "bf16", "fp8", "fp8-e5m2", "int8",
            "int8-dynamic" or "int4".
        progress: Whether to show a progress bar.
        **options: Any of these:
            dims: The sizes of dynamic dimensions, such as {"batch": 1}.
            shapes: The shapes of inputs, such as {"x": (1, 3, 224, 224)}.
            inputs: Real inputs. One sample is a dict of arrays, or .npz, .npy or .pb files. Several are a list of
                dicts, or a folder or zip of .npz files; the median one is timed, and the error is measured on half.
            metric: How outputs are compared: "l2", "cosine", "top1" or "kl"; or a function of the original's outputs
                and the changed model's, each a dict of arrays by name, that returns an error.
            phase, tokens: For a decoder, "prefill" of N tokens at once, or "decode" of one after N cached.
            share_kv: Whether to bind a decoder's past and present tensors to one buffer.
            seed: The seed of the random inputs.
            device: The provider's device or adapter.
            options: The provider's own options, such as {"key": "value"}.
            optimization: ONNX Runtime's graph optimisation level: "none", "basic", "extended" or "all".
            python: An interpreter that has your own build of the runtime.
            custom_ops: Shared libraries of custom ops.
            threads: The number of threads for one inference.
            on: The member of the lab that measures. `compare` and `sweep` also take several.
            runs: The exact number of timed runs. By default, timing goes on until the median is precise.
            interval_ms: The time from the start of one call to the start of the next. By default, there is no pause.
            timeout_s, memory_limit_gb: Limits on the whole measurement's time, and on a worker's memory.
            dram_gbps, gflops: Your own ceilings, in place of the measured ones.

    Returns:
        The report, with the DataFrames `kernels`, `patterns` and `findings`.

    Raises:
        RooflightError: An option is not valid, or the model cannot be opened, converted or run.
    """
    from rooflight.api import profiling

    settings, function = split_metric(options)
    spec = make_spec(model, {**settings, "provider": provider, "dtype": dtype})
    with _progress_bar(progress) as control:
        opened = profiling.profile(spec, control, metric_function=function)
    return Report(opened.run, opened.sources.paths)


def load(path: File) -> "Report | Any":
    """Opens a run or a result that was measured earlier. It needs neither the model nor a runtime.

    Args:
        path: A run file, or the id of a stored run or result.

    Returns:
        What `profile`, `compare`, `sweep`, `fix`, `confirm`, `throughput` or `generate` returned.

    Raises:
        RooflightError: There is no such id, or its file is damaged or from a newer release.
    """
    from rooflight.api import exporting

    path = as_path("path", path)
    opened = exporting.open_any(path)
    if not isinstance(opened, runs.OpenedRun):
        return _report_of(opened.value)
    # Saving a run over its own file loses nothing, so that file is protected only if an export could take its name.
    sources = opened.sources if Path(path).suffix.lower() in runs.EXPORT_SUFFIXES else SourceFiles(opened.run.spec)
    return Report(opened.run, sources.paths)


def export(source: File, to: File) -> None:
    """Writes a report for other people or tools, as `rooflight export` does.

    Args:
        source: A run file, or the id of a stored run or result.
        to: The file to write. It ends in .html or .md; or, for a run, in .csv, .json or .graph.json.

    Raises:
        RooflightError: There is no such id or format, the file cannot be written, or it is one that was measured.
    """
    from rooflight.api import exporting

    exporting.export(exporting.open_any(as_path("source", source)), as_path("to", to))


def import_trace(
    trace: File,
    model: "Model | None" = None,
    *,
    dram_gbps: float | None = None,
    gflops: float | Mapping[str, float] | None = None,
) -> Report:
    """Opens a profile that was recorded elsewhere, and stores it in the history.

    Args:
        trace: A profile from ONNX Runtime, trtexec, benchmark_app or Ascend's profilers.
        model: The model that was traced. Without it, some bytes and FLOPs are unknown.
        dram_gbps: The DRAM bandwidth of the machine that recorded it. Nothing is measured here.
        gflops: That machine's fp32 peak, or a peak for each dtype, such as {"fp16": 3e5}.

    Returns:
        The report. A trace has no untraced runs, so its latency is unknown.

    Raises:
        RooflightError: The trace or the model cannot be read.
    """
    from rooflight.api import traces

    trace, dram_gbps = as_path("trace", trace), as_optional("dram_gbps", dram_gbps, float)
    gflops = gflops if isinstance(gflops, str | Mapping) else as_optional("gflops", gflops, float)
    source = None if model is None else model_source(model)
    with progress_bar(False) as control:
        opened = traces.import_trace(trace, control, model=source, dram_gbps=dram_gbps, gflops=gflops)
    return Report(opened.run, opened.sources.paths)


def compare(
    *sides: "Report | Model",
    provider: str | Sequence[str] = (),
    dtype: str | Sequence[str] = (),
    fail_over: float | None = None,
    max_error: float | None = None,
    progress: bool = True,
    **options: Unpack[Options],
) -> "ComparisonReport":
    """Compares runs, or models, with the first one.

    Args:
        *sides: Reports, run files and ids of stored runs. Or else models, which are measured now, interleaved, so
            that smaller differences show.
        provider: For models, one provider for all sides, or one for each.
        dtype: For models, one dtype for all sides, or one for each.
        fail_over: The gate fails if a side is more than this many percent slower than the first.
        max_error: The gate fails if a side's outputs are further than this from the first's, by `metric`, or are NaN.
        progress: Whether to show a progress bar.
        **options: For models, those of `profile`.

    Returns:
        The comparison, with each side's report in `reports`, the DataFrame `blocks`, and the outcome in `gate`.
        A side that could not be measured is left out with a warning, and fails the gate.

    Raises:
        RooflightError: Runs and models are mixed, or fewer than two sides can be measured.
    """
    from rooflight.api import comparing
    from rooflight.reporting.comparison_report import ComparisonReport

    given = sides[0] if len(sides) == 1 and isinstance(sides[0], list | tuple) else sides
    named: list[str | Run] = [side._analysis.run if isinstance(side, Report) else model_source(side) for side in given]
    providers, dtypes = as_list("provider", provider, str), as_list("dtype", dtype, str)
    settings, function = split_metric(options)
    spec = make_spec("", settings)
    limits = comparing.Limits(
        as_optional("fail_over", fail_over, float), as_optional("max_error", max_error, float), function
    )
    with _progress_bar(progress) as control:
        comparison = comparing.compare(named, spec, control, providers=providers, dtypes=dtypes, limits=limits)
    # A run's spec names the unpacked model, and not the zip that held it.
    zips = SourceFiles(spec).including(*(s for s in named if isinstance(s, str) and s.lower().endswith(".zip"))).others
    return ComparisonReport(
        comparison, lambda run: Report(run, SourceFiles(run.spec, zips).paths), _files_behind(comparison)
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
    """Measures every combination of providers, dtypes, sizes and thread counts.

    If it is interrupted, it stores and returns the cells that it finished.

    Args:
        model: A model, as `profile` takes it.
        provider: One provider, or several.
        dtype: One dtype, or several.
        dims: The sizes of each dynamic dimension, such as {"batch": [1, 8]}.
        threads: One thread count, or several.
        tokens: For a decoder, one token count, or several.
        fresh: Whether to measure again the cells that an earlier sweep finished.
        progress: Whether to show a progress bar.
        **options: The other options of `profile`, which all cells share.

    Returns:
        The sweep, with the DataFrame `cells`. A cell that could not be measured holds its error.

    Raises:
        RooflightError: The model does not open, an option is not valid, or there are too many cells.
    """
    from rooflight.api import sweeping
    from rooflight.reporting.sweep_report import SweepReport

    settings, function = split_metric(options)
    sizes_by_name = {name: as_list(f"dims[{name!r}]", sizes, int) for name, sizes in as_dict("dims", dims).items()}
    with _progress_bar(progress) as control:
        result = sweeping.sweep(
            make_spec(model, settings),
            control,
            providers=as_list("provider", provider, str),
            dtypes=as_list("dtype", dtype, str),
            dims={name: sizes for name, sizes in sizes_by_name.items() if sizes},
            threads=as_list("threads", threads, int),
            tokens=as_list("tokens", tokens, int),
            fresh=bool(as_optional("fresh", fresh, bool)),
            metric_function=function,
        )
    return SweepReport(result, _files_behind(result))


def fix(
    model: Model,
    out: File,
    provider: str | Iterable[str] = "cpu",
    dtype: str = "as-is",
    *,
    only: str | Iterable[str] = (),
    error_budget: float | None = None,
    time_budget: float | None = None,
    keep: str | Iterable[str] = (),
    progress: bool = True,
    **options: Unpack[Options],
) -> "FixResult":
    """Writes a faster copy of a model: exact rewrites, lower precision layer by layer, and the best settings.

    If it is interrupted, it writes and returns the best checked result so far. A second interrupt stops it at once.

    Args:
        model: A model, as `profile` takes it. It is never changed.
        out: Where to write the fixed model. Nothing is written if no fix is kept.
        provider: The provider on which it should be faster, or several. Speed and error are against the first.
        dtype: With an error budget, the one dtype to try. Otherwise, what to convert the model to first.
        only: The ids of the fixes to try. They are kept if the outputs match, whether or not they are faster.
        error_budget: The error that an output may have, by `metric`. Without it, only rounding is allowed.
        time_budget: The seconds after which the best result so far is written. The default is 300.
        keep: Globs, or parts of names, of the nodes and modules whose precision must stay.
        progress: Whether to show a progress bar.
        **options: Those of `profile`. Give several samples in `inputs`, so that the error is from real data.

    Returns:
        The result, with its `headline`, the `code` that loads it, and the DataFrames `layers` and `curve`.

    Raises:
        RooflightError: `out` would replace an input, an option is not valid, or the model cannot be run.
    """
    from rooflight.api import fixing
    from rooflight.reporting.fix_result import FixResult

    first, *others = as_list("provider", provider, str) or ["cpu"]
    settings, function = split_metric(options)
    spec = make_spec(model, {**settings, "provider": first, "dtype": dtype})
    request = fixing.FixRequest(
        only=tuple(as_list("only", only, str)),
        error_budget=as_optional("error_budget", error_budget, float),
        time_budget_s=as_optional("time_budget", time_budget, float),
        keep=tuple(as_list("keep", keep, str)),
        other_providers=tuple(others),
        metric_function=function,
    )
    with _progress_bar(progress) as control:
        report = fixing.fix(spec, as_path("out", out), request, control)
    return FixResult(report, _files_behind(report))


def confirm(
    report: Report | File, *, kernel: str | None = None, pattern: str | None = None, progress: bool = True
) -> "Confirmation":
    """Tests a verdict, by replaying a kernel or a pattern alone beside a plain copy of the same bytes.

    Args:
        report: A report, a run file or an id. It was measured on this machine, from a model that is still in its place.
        kernel: The name of a kernel, or of a node of the model.
        pattern: The kind of a pattern, such as "rotary_embedding". Give this or `kernel`.
        progress: Whether to show a progress bar.

    Returns:
        The experiment: whether bandwidth is `confirmed` as the limit, `supports_verdict`, and a `text` that explains.

    Raises:
        RooflightError: The run has no such kernel or pattern, or it cannot be replayed alone.
    """
    from rooflight.api import confirming

    if isinstance(report, str | os.PathLike):
        report = load(report)
    if not isinstance(report, Report):
        raise invalid_argument("report", report, "a report, a run file or the id of a stored run")
    kernel, pattern = as_optional("kernel", kernel, str), as_optional("pattern", pattern, str)
    kernel_indices = confirming.select_kernels(report._analysis, kernel, pattern)
    with _progress_bar(progress) as control:
        return confirming.confirm(report._analysis, kernel_indices, control)


def doctor(
    provider: str | Iterable[str] = (),
    *,
    device: str | int | None = None,
    options: Mapping[str, object] | None = None,
    python: File | None = None,
    threads: int | None = None,
    progress: bool = True,
) -> "DoctorReport":
    """Checks that outputs, times, verdicts and ceilings can be trusted here, in about a minute a provider.

    A failure is remembered: later profiles on that device carry it as a warning, until the check passes.

    Args:
        provider: One provider, or several. By default, every one that is available.
        device: The provider's device or adapter.
        options: The provider's own options, such as {"key": "value"}.
        python: An interpreter that has your own build of the runtime.
        threads: The number of threads for one inference.
        progress: Whether to show a progress bar.

    Returns:
        The report, with `ok` and the DataFrame `checks`. Its text can be pasted into a bug report.

    Raises:
        RooflightError: An option is not valid. A check that fails raises nothing.
    """
    from rooflight.api import checkups
    from rooflight.reporting.doctor_report import DoctorReport

    spec = make_spec("", {"device": device, "options": options, "python": python, "threads": threads})
    with _progress_bar(progress) as control:
        return DoctorReport(checkups.examine_providers(as_list("provider", provider, str), spec, control))


def throughput(
    model: Model,
    provider: str = "cpu",
    dtype: str | Iterable[str] = "as-is",
    *,
    max_p99: float | None = None,
    batch: int | Iterable[int] = (),
    threads: int | Iterable[int] = (),
    concurrency: int | Iterable[int] = (),
    progress: bool = True,
    **options: Unpack[SizedOptions],
) -> "ThroughputReport":
    """Finds the batch, threads and concurrent calls that give the most items a second.

    The search chooses the values of each axis that is not given. If it is interrupted, it stores and returns the cells
    that it finished.

    Args:
        model: A model, as `profile` takes it.
        provider: Where to run it.
        dtype: One dtype, or several. A converted model's output error is measured too.
        max_p99: The milliseconds within which 99% of the best setting's calls must end.
        batch: One batch size, or several.
        threads: One number of threads for a call, or several.
        concurrency: One number of callers, or several. Each waits for its answer, and then calls again.
        progress: Whether to show a progress bar.
        **options: The other options of `profile`, but not `on` or `interval_ms`. With `runs`, each setting is measured
            once, for about so many calls.

    Returns:
        The search, with the DataFrame `cells`, the `best` of them, and the `code` that serves the model so.

    Raises:
        RooflightError: An option is not valid, or the model cannot be run at any setting.
    """
    from rooflight.api import serving
    from rooflight.reporting.serving_reports import ThroughputReport

    settings, function = split_metric(options)
    spec = make_spec(model, {**settings, "provider": provider})
    axes = serving.Axes(
        as_list("dtype", dtype, str),
        as_list("batch", batch, int),
        as_list("threads", threads, int),
        as_list("concurrency", concurrency, int),
    )
    with _progress_bar(progress) as control:
        result = serving.throughput(spec, axes, as_optional("max_p99", max_p99, float), control, function)
    return ThroughputReport(result, _files_behind(result))


def generate(
    model: "Model | Sequence[Model]",
    provider: str = "cpu",
    dtype: str | Iterable[str] = "as-is",
    *,
    new_tokens: int | None = None,
    prompt: str | Iterable[str] = (),
    progress: bool = True,
    **options: Unpack[Options],
) -> "GenerationReport":
    """Times a decoder's whole answer: the prefill of a prompt, and a greedy decode loop.

    With several models or dtypes and real prompts, it also gives each one's perplexity, and its top-1 agreement with
    the first.

    Args:
        model: A decoder with a KV cache, as `profile` takes it, or a list of them.
        provider: Where to run it.
        dtype: One dtype, or several. Each model is run in each.
        new_tokens: The length of the answer, which no end-of-text token cuts short. The default is 128.
        prompt: One text, or several, for a model that has a tokenizer.json beside it. The first is answered.
        progress: Whether to show a progress bar.
        **options: Those of `profile`, but not `on`, `interval_ms` or `phase`. `tokens` is the length of a random
            prompt, or the most of a real one. `inputs` gives prompts as token ids. `runs` is the number of answers.

    Returns:
        The result, with the first side's `first_token_ms`, `tokens_per_s` and `total_ms`, and the DataFrame `sides`.

    Raises:
        RooflightError: An option is not valid, a model is not a decoder, or the first one cannot be run.
    """
    from rooflight.api import serving
    from rooflight.reporting.serving_reports import GenerationReport

    models = [model_source(each) for each in (model if isinstance(model, list | tuple) else [cast("Model", model)])]
    spec = make_spec("", {**options, "provider": provider})
    request = serving.GenerateRequest(
        models, as_list("dtype", dtype, str), as_list("prompt", prompt, str), as_optional("new_tokens", new_tokens, int)
    )
    with _progress_bar(progress) as control:
        result = serving.generate(spec, request, control)
    return GenerationReport(result, _files_behind(result))


def lab_members() -> list[dict[str, Any]]:
    """Lists the members of the lab whose key file the environment variable ROOFLIGHT_LAB names.

    Returns:
        What `rooflight lab list --json` prints: each one's `name` for `on=`, its `environment` and its `providers`.

    Raises:
        RooflightError: No lab is named, or its hub does not answer.
    """
    from rooflight.api import lab

    return lab.as_plain_data(lab.list_machines(Control()))


def _report_of(result: "Result") -> object:
    from rooflight.api.types import Comparison, FixReport, Generation, Sweep, Throughput
    from rooflight.reporting.comparison_report import ComparisonReport
    from rooflight.reporting.fix_result import FixResult
    from rooflight.reporting.serving_reports import GenerationReport, ThroughputReport
    from rooflight.reporting.sweep_report import SweepReport

    if isinstance(result, Throughput):
        return ThroughputReport(result, _files_behind(result))
    if isinstance(result, Generation):
        return GenerationReport(result, _files_behind(result))
    if isinstance(result, Comparison):
        return ComparisonReport(result, lambda run: Report(run, SourceFiles(run.spec).paths), _files_behind(result))
    if isinstance(result, Sweep):
        return SweepReport(result, _files_behind(result))
    return FixResult(result, _files_behind(result)) if isinstance(result, FixReport) else result


def _files_behind(result: "Result") -> Callable[[], Iterable[Path]]:
    from rooflight.api.exporting import files_behind

    return partial(files_behind, result)


def _progress_bar(progress: object) -> AbstractContextManager[Control]:
    return progress_bar(bool(as_optional("progress", progress, bool)))
