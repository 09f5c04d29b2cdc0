"""One run, for a terminal."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from rooflight import units
from rooflight.analysis.advice.finding import Finding
from rooflight.analysis.advice.rules import advise
from rooflight.analysis.analyse import analyse
from rooflight.analysis.groups import group_by
from rooflight.analysis.results import Analysis, Group
from rooflight.records.run import Run
from rooflight.reporting.summary import summarise
from rooflight_app.cli.output import print_json, print_table, print_warnings, say, styled

_COLOURS = {"bandwidth": "bold dark_orange", "compute": "blue", "overhead": "magenta", "unknown": "dim"}
_FIGURES = ("time>", "share>", "bytes>", "GB/s>", "limit>", "of roof>")
_LISTED_INPUTS = 4


def print_run(run: Run, as_json: bool, by: str = "op", top: int = 10) -> None:
    analysis = analyse(run)
    findings = advise(analysis)
    if as_json:
        print_json(summarise(analysis, findings))
        return
    say(analysis.headline, "bold")
    say()
    for label, fact in _facts(analysis):
        say(f"{label:<9}{fact}")
    if by != "kernel":
        _print_groups(f"By {by}", group_by(analysis, by), top, counted=True)  # type: ignore[arg-type]
    _print_groups("Slowest kernels", group_by(analysis, "kernel"), top)
    patterns = (
        (f"{p.total.name}{', an estimate' * p.estimate}", str(len(p.matches)), *_figures(p.total))
        for p in analysis.patterns
    )
    print_table("Patterns", ("", "count>", *_FIGURES), patterns)
    _print_findings(findings)
    print_warnings(analysis.warnings)


def _facts(analysis: Analysis) -> Iterator[tuple[str, str]]:
    run, latency, provider = analysis.run, analysis.latency, analysis.run.provider
    yield "Model", run.model.name
    yield "Provider", "; ".join(filter(None, (provider.used, provider.device, provider.runtime, *provider.caveats)))
    yield "Dtype", " ".join(filter(None, (f"{run.conversion.requested}.", analysis.dtype_truth, *run.conversion.notes)))
    if accuracy := run.accuracy:
        figures = (units.number(figure, 2) for figure in (accuracy.relative_l2, accuracy.max_abs))
        error = "relative L2 {}, largest {}, cosine {}.".format(*figures, units.number(accuracy.cosine, 5))
        lost = f"{accuracy.non_finite} values are NaN or Inf." if accuracy.non_finite else ""
        yield "Error", " ".join(filter(None, (error if accuracy.relative_l2 is not None else "", lost, accuracy.note)))
    if run.inputs:
        inputs = [f"{i.name} {'x'.join(map(str, i.shape)) or 'scalar'} ({i.origin})" for i in run.inputs]
        rest = f", and {len(inputs) - _LISTED_INPUTS} more" if len(inputs) > _LISTED_INPUTS else ""
        yield "Inputs", ", ".join(inputs[:_LISTED_INPUTS]) + rest
    if (decoding := run.decoding) and latency.median:
        rate = units.number(decoding.batch * decoding.new_tokens / latency.median * 1000)
        yield (
            "Decoder",
            f"{decoding.phase}: {decoding.new_tokens} new after {decoding.cached_tokens} cached; {rate} tokens/s",
        )
    interval = f" (95%: {units.ms(latency.low)} to {units.ms(latency.high)})" if latency.low is not None else ""
    runs = f", over {len(run.latencies_ms)} untraced runs" if run.latencies_ms else ": the trace has no untraced runs"
    yield "Latency", f"{units.ms(latency.median)}{interval}{runs}"
    timings = " and ".join(sorted({result.kernel.timing for result in analysis.kernels}))
    total = f"{len(analysis.kernels):,}, with {timings} timing, sum to {units.ms(analysis.kernel_ms)}"
    rest = "" if analysis.unattributed_ms is None else f", which leaves {units.ms(analysis.unattributed_ms)}"
    costed = f"{units.percent(analysis.costed_share)} has a cost, modelled from shapes"
    yield "Kernels", f"{total}{rest}; {costed}" if analysis.kernels else units.UNKNOWN
    starts = zip(("load", "compile", "first run", "cached compile"), _startup(run), strict=True)
    if known := [f"{name} {units.ms(time_ms)}" for name, time_ms in starts if time_ms is not None]:
        yield "Start-up", ", ".join(known)
    peaks = [f"{dtype} {units.number(peak)} GFLOP/s" for dtype, peak in run.ceilings.gflops.items()]
    levels = [f"{level.name} {units.gbps(level.gbps)}" for level in run.ceilings.levels]
    yield "Ceilings", ", ".join((*levels, *peaks)) or units.UNKNOWN
    yield "Run", run.id


def _startup(run: Run) -> tuple[float | None, ...]:
    return run.startup.load_ms, run.startup.compile_ms, run.startup.first_run_ms, run.startup.cached_compile_ms


def _print_groups(title: str, groups: Sequence[Group], top: int, counted: bool = False) -> None:
    heaviest = sorted(groups, key=lambda group: -(group.time_ms or 0))[:top]
    rows = ((group.name, *([str(len(group.kernels))] * counted), *_figures(group)) for group in heaviest)
    shown = f" ({top} of {len(groups):,})" if len(groups) > top else ""
    print_table(title + shown, ("", *(["kernels>"] * counted), *_FIGURES), rows)


def _figures(group: Group) -> tuple[str | Text, ...]:
    verdict = group.verdict
    times = units.ms(group.time_ms), units.percent(group.share)
    limit = styled(verdict.bound, _COLOURS[verdict.bound])
    return *times, units.size(group.bytes), units.number(group.gbps), limit, units.percent(verdict.efficiency)


def _print_findings(findings: Sequence[Finding]) -> None:
    rows = (
        (
            units.ms(f.recoverable_ms),
            units.percent(f.share),
            f.text + (f" Try: rooflight fix --only {f.fix}" if f.fix else ""),
        )
        for f in findings
    )
    print_table("What could make it faster", ("up to>", "share>", ""), rows)
