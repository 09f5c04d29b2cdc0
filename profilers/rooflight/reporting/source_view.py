"""Shows each file's recorded lines with their time, bytes and verdict. It reads the run alone, and opens no file."""

from typing import NamedTuple

from markupsafe import Markup

from rooflight import units
from rooflight.analysis.line_profile import LineResult, line_profile, own_time_ms
from rooflight.analysis.results import Analysis, Category
from rooflight.reporting.facts import line_notes, lines_hint
from rooflight.reporting.panels import panel
from rooflight.reporting.verdicts import verdict_label

TITLE = "Source"
HOW_TO_READ = (
    "The lines that the exporter recorded, summed over all layers. Each kernel counts for one line, and for the lines "
    "that call it under “With calls”. A statement of several lines shows only one of them."
)


class Line(NamedTuple):
    """One row of the view, as text. A line that has no kernel of its own has no figures."""

    number: int
    code: str
    note: str
    with_calls: str
    time: str = ""
    share: str = ""
    bytes: str = ""
    verdict: str = ""
    category: Category | None = None
    bar: float = 0  # its time over that of the slowest line


class File(NamedTuple):
    name: str
    note: str
    lines: list[Line]


def source_panel(analysis: Analysis) -> Markup:
    """Renders the source view, or else says how to export a model that has one."""
    if hint := lines_hint(analysis):
        return panel("empty", "No source lines", hint)
    profile = line_profile(analysis)
    slowest_ms = max((own_time_ms([line]) for lines in profile.values() for line in lines), default=0)
    files = [
        File(name, _file_note(analysis, lines), [_line(line, slowest_ms) for line in lines])
        for name, lines in profile.items()
    ]
    return panel("source", files, line_notes(analysis))


def _file_note(analysis: Analysis, lines: list[LineResult]) -> str:
    has_kernels = any(line.own for line in lines)
    share = f"{units.percent(analysis.share(own_time_ms(lines)))} of kernel time" if has_kernels else ""
    return " · ".join(filter(None, [lines[0].frame.package, share]))


def _line(line: LineResult, slowest_ms: float) -> Line:
    frame, own, with_calls = line.frame, line.own, line.with_calls
    calls_others = with_calls and (not own or len(with_calls.kernels) > len(own.kernels))
    inclusive = units.percent(with_calls.share) if with_calls and calls_others else ""
    row = Line(frame.line, frame.code or f"(in {frame.function})", _note(line), inclusive)
    if own is None:
        return row
    return row._replace(
        time=units.ms(own.time_ms),
        share=units.percent(own.share),
        bytes=units.size(own.bytes),
        verdict=verdict_label(own),
        category=own.verdict.category,
        bar=own.time_ms / slowest_ms if own.time_ms else 0,
    )


def _note(line: LineResult) -> str:
    if not line.fused_into:
        return "" if line.with_calls else "no kernel of its own"
    places = (f"line {each.line}" if each.file == line.frame.file else each.location for each in line.fused_into)
    return f"{'partly fused' if line.with_calls else 'fused'} into {', '.join(places)}"
