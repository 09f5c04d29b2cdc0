"""Writes an export in the format that the file's suffix names."""

from collections.abc import Callable
from pathlib import Path

from rooflight.analysis.results import Analysis
from rooflight.errors import RooflightError
from rooflight.reporting.export import chrome_trace, model_explorer, page, spreadsheet
from rooflight.store.writer import Writer

FORMATS: dict[str, Callable[[Analysis], bytes]] = {
    ".html": page.encode,
    ".csv": spreadsheet.encode,
    ".graph.json": model_explorer.encode,  # before ".json", which it ends in
    ".json": chrome_trace.encode,
}


def export(analysis: Analysis, path: Path, writer: Writer) -> None:
    encode = next((encode for suffix, encode in FORMATS.items() if path.name.lower().endswith(suffix)), None)
    if encode is None:
        raise RooflightError(
            "unknown-export-format",
            "Cannot tell which format to export '{name}' in. End its name in .html (a report), "
            ".csv (the kernel table), .json (a trace for Perfetto) or .graph.json (a graph for Model Explorer).",
            name=path.name,
        )
    writer.reserve(path).write(encode(analysis))
