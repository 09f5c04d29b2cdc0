"""Chooses an export by its file's suffix."""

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
            f"There is no export for '{path.name}'. End its name in .html (a report), .csv (the kernels) "
            "or .json (a trace for Perfetto)."
        )
    writer.reserve(path).write(encode(analysis))
