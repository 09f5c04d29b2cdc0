"""Prints one run in a terminal."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich.text import Text

from rooflight import units
from rooflight.api.runs import NotSaved, OpenedRun
from rooflight.records.ceilings import MemoryLevel
from rooflight.reporting import calls
from rooflight.reporting.blocks import Block, View
from rooflight.reporting.facts import kernel_shapes, line_notes, lines_hint, shape
from rooflight.reporting.findings import locations
from rooflight.reporting.output_error import describe_error
from rooflight.reporting.reproduce import suggested_command
from rooflight.reporting.summary import summarise
from rooflight.reporting.verdicts import time_split, verdict_label
from rooflight_app.cli.output import print_json, print_table, print_warnings, printable, say, styled

if TYPE_CHECKING:
    from rooflight.api.types import Analysis, Finding, Group, Grouping, PatternResult

_COLOURS = {
    "bandwidth": "bold dark_orange",
    "compute": "blue",
    "slow": "bold magenta",
    "overhead": "yellow",
    "unknown": "dim",
}
_HEADINGS = ("time>", "share>", "bytes>", "GB/s>", "limit>", "% of peak>")
MAX_TENSORS_SHOWN = 4


@contextmanager
def printing_unsaved_run(as_json: bool) -> Iterator[None]:
    """Prints a run whose files could not be written before the error ends the command, so that it is not lost."""
    try:
        yield
    except NotSaved as error:
        print_run(error.opened, as_json)
        raise


def print_run(opened: OpenedRun, as_json: bool, by: "Grouping" = "op", top: int = 10, depth: int | None = None) -> None:
    analysis, findings = opened.analysis, opened.findings
    if as_json:
        print_json(summarise(analysis, findings))
        return
    say(analysis.headline, "bold")
    say()
    for label, fact in _facts(analysis):
        say(f"{label:<9}{fact}")
    if analysis.run.pacing:
        say()
        say(calls.PACED_VERDICTS, "dim")
    if by == "line":
        _print_lines(opened, top)
    elif by != "kernel":
        _print_groups(opened, by, top, depth)
    _print_groups(opened, "kernel", top)
    _print_patterns(analysis.patterns)
    _print_sizes(analysis)
    trials = (tuple(row.values()) for row in calls.trial_rows(analysis.run))
    print_table(calls.TRIALS_TITLE, ("", "latency>", "CPU>", "calls>", "option"), trials)
    _print_findings(analysis, findings)
    print_warnings(analysis.warnings)


def _facts(analysis: "Analysis") -> Iterator[tuple[str, str]]:
    run, latency, provider = analysis.run, analysis.latency, analysis.run.provider
    yield "Model", run.model.name
    if run.spec.on and run.environment:
        yield "Machine", f"{run.spec.on}; {run.environment.system}"
    yield "Provider", "; ".join(filter(None, (provider.used, provider.device, provider.runtime, *provider.caveats)))
    yield (
        "Dtype",
        " ".join(filter(None, (f"{run.conversion.requested}.", analysis.dtype_truth, *map(str, run.conversion.notes)))),
    )
    if accuracy := run.accuracy:
        yield "Error", describe_error(accuracy)
    if run.inputs:
        inputs = [f"{i.name} {'x'.join(map(str, i.shape)) or 'scalar'} ({i.origin})" for i in run.inputs]
        yield "Inputs", _first_few(inputs)
    if analysis.outputs:
        yield "Outputs", _first_few([f"{each.name} {shape(each.shape).replace('×', 'x')}" for each in analysis.outputs])
    if (decoding := run.decoding) and latency.median:
        rate = units.number(decoding.batch * decoding.new_tokens / latency.median * 1000)
        yield (
            "Decoder",
            f"{decoding.phase}: {decoding.new_tokens} new after {decoding.cached_tokens} cached; {rate} tokens/s",
        )
    interval = f" (95%: {units.ms(latency.low)} to {units.ms(latency.high)})" if latency.low is not None else ""
    runs = f", over {len(run.latencies_ms)} untraced runs" if run.latencies_ms else ": the trace has no untraced runs"
    tail = f", p99 {units.ms(latency.p99)}" if latency.p99 is not None else ""
    yield "Latency", f"{units.ms(latency.median)}{interval}{tail}{runs}"
    how_called = {"Pace": calls.pace(analysis), "State": calls.state(run)}
    if run.cpu_cores is not None:
        yield "CPU", calls.cpu_use(run)
    yield from ((label, text) for label, text in how_called.items() if text)
    timings = " and ".join(sorted({result.kernel.timing for result in analysis.kernels}))
    total = f"{len(analysis.kernels):,}, with {timings} timing, sum to {units.ms(analysis.kernel_ms)}"
    rest = "" if analysis.unattributed_ms is None else f", which leaves {units.ms(analysis.unattributed_ms)}"
    costed = f"bytes and FLOPs known for {units.percent(analysis.costed_share)}, modelled from shapes"
    yield "Kernels", f"{total}{rest}; {costed}" if analysis.kernels else units.UNKNOWN
    startup_ms = {
        "load": run.startup.load_ms,
        "compile": run.startup.compile_ms,
        "first run": run.startup.first_run_ms,
        "cached compile": run.startup.cached_compile_ms,
    }
    if known := [f"{name} {units.ms(time_ms)}" for name, time_ms in startup_ms.items() if time_ms is not None]:
        yield "Start-up", ", ".join(known)
    peaks = [f"{dtype} {units.number(peak)} GFLOP/s" for dtype, peak in run.ceilings.gflops.items()]
    levels = [f"{level.name} {_rates(level)}" for level in run.ceilings.levels]
    yield "Ceilings", ", ".join((*levels, *peaks)) or units.UNKNOWN
    yield "Run", run.id


def _first_few(tensors: Sequence[str]) -> str:
    rest = f", and {len(tensors) - MAX_TENSORS_SHOWN} more" if len(tensors) > MAX_TENSORS_SHOWN else ""
    return ", ".join(tensors[:MAX_TENSORS_SHOWN]) + rest


def _rates(level: MemoryLevel) -> str:
    return units.gbps(level.gbps) + (f" (writing {units.number(level.write_gbps)})" if level.write_gbps else "")


def _print_patterns(patterns: Sequence["PatternResult"]) -> None:
    rows = (
        (
            f"{each.total.name}, estimated" if each.estimate else each.total.name,
            f"{len(each.matches):,}",
            *_figures(each.total),
            "" if each.fused_bytes is None or each.runs_fused else units.size(each.fused_bytes),
            time_split(each.total),
        )
        for each in patterns
    )
    print_table("Patterns", ("", "count>", *_HEADINGS, "bytes if fused>", "its kernels"), rows)


def _print_sizes(analysis: "Analysis") -> None:
    if rows := calls.size_rows(analysis.run):
        print_table(
            "Latency by size", ("", "samples>", "latency>", "first call>", ""), (tuple(row.values()) for row in rows)
        )
        say(calls.size_summary(analysis.run), "dim")


def _print_lines(opened: OpenedRun, top: int) -> None:
    if hint := lines_hint(opened.analysis):
        say()
        say(hint, "yellow")
        return
    _print_groups(opened, "line", top)
    for note in line_notes(opened.analysis):
        say(note, "dim")


def _print_groups(opened: OpenedRun, by: "Grouping", top: int, depth: int | None = None) -> None:
    groups = opened.groups(by, depth)
    blocks = map(View(opened.analysis).block, groups[:top])
    shown = f" ({top} of {len(groups):,})" if len(groups) > top else ""
    if by == "kernel":
        rows = ((_name(block, by), *_figures(block.group)) for block in blocks)
        print_table(f"Slowest kernels{shown}", ("", *_HEADINGS), rows)
    else:
        rows = ((_name(block, by), str(len(block.members)), *_figures(block.group)) for block in blocks)
        print_table(f"By {by}{shown}", ("", "kernels>", *_HEADINGS), rows)


def _name(block: Block, by: "Grouping") -> Text:
    """Names a row. A module is followed by its class, a line by its code, and a kernel by its name and shapes."""
    name, kernel = styled(block.group.name), block.members[0].kernel
    if by == "module" and block.module_class:
        return Text(" ").join([name, styled(block.module_class, "dim")])
    if by == "line" and block.code:
        return Text("\n  ").join([name, styled(block.code, "dim")])
    if by == "kernel":
        own_name = "" if kernel.name == block.group.name else kernel.name  # `confirm --kernel` takes it
        if details := "  ".join(filter(None, [own_name, kernel_shapes(kernel)])):
            return Text("\n  ").join([name, styled(details, "dim")])
    return name


def _figures(group: "Group") -> tuple[str | Text, ...]:
    verdict = group.verdict
    times = units.ms(group.time_ms), units.percent(group.share)
    limit = styled(verdict_label(group), _COLOURS[verdict.category])
    return *times, units.size(group.bytes), units.number(group.gbps), limit, units.percent(verdict.efficiency)


def _print_findings(analysis: "Analysis", findings: Sequence["Finding"]) -> None:
    """Prints no table, so that a command stays on one line and can be pasted."""
    if findings:
        say()
        say("What could make it faster", "bold")
    for number, finding in enumerate(findings, 1):
        gain = (
            f": up to {units.ms(finding.recoverable_ms)} ({units.percent(finding.share)})"
            if finding.recoverable_ms
            else finding.saving and f": saves {finding.saving}"
        )
        say()
        say(f"{number}. {finding.title}{gain}", "bold")
        say(finding.text)
        for name, text in locations(finding, analysis).items():
            say(f"{name}: {text}", "dim")
        if command := suggested_command(analysis.run, finding):
            print(f"Try: {printable(command)}")
