"""Chooses an export by its file's suffix."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from rooflight.analysis.results import Analysis
from rooflight.errors import RooflightError
from rooflight.store.home import write_atomically
from rooflight.views.export import chrome_trace, page, spreadsheet

if TYPE_CHECKING:
    from rooflight.views.report import Report

FORMATS: dict[str, Callable[[Analysis], bytes]] = {
    ".html": page.encode,
    ".csv": spreadsheet.encode,
    ".json": chrome_trace.encode,
}


def export(report: "Report", path: Path) -> None:
    encode = FORMATS.get(path.suffix.lower())
    if encode is None:
        raise RooflightError(
            f"There is no export for '{path.name}'. End its name in .html (a report), .csv (the kernels) "
            "or .json (a trace for Perfetto)."
        )
    write_atomically(path, encode(report._analysis))
