"""Writes an export in the format that the file's suffix names."""

from collections.abc import Callable
from pathlib import Path

from rooflight.analysis.results import Analysis
from rooflight.errors import RooflightError
from rooflight.reporting.export import chrome_trace, page, spreadsheet
from rooflight.store.writer import Writer

FORMATS: dict[str, Callable[[Analysis], bytes]] = {
    ".html": page.encode,
    ".csv": spreadsheet.encode,
    ".json": chrome_trace.encode,
}


def export(analysis: Analysis, path: Path, writer: Writer) -> None:
    encode = FORMATS.get(path.suffix.lower())
    if encode is None:
        raise RooflightError(
            "unknown-export-format",
            "Cannot tell which format to export '{name}' in. End its name in .html (a report), "
            ".csv (the kernel table) or .json (a trace for Perfetto).",
            name=path.name,
        )
    writer.reserve(path).write(encode(analysis))
