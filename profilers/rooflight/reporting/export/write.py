"""Encodes a run or a result in the format that a file's suffix names, and writes it."""

from collections.abc import Callable
from pathlib import Path

from rooflight.analysis.results import Analysis
from rooflight.errors import RooflightError
from rooflight.reporting.export import chrome_trace, contents, markdown, model_explorer, page, spreadsheet
from rooflight.reporting.export.document import Document
from rooflight.store.writer import Writer

FORMATS: dict[str, Callable[[Analysis], bytes]] = {
    ".html": page.encode,
    ".md": lambda analysis: markdown.encode(contents.of_run(analysis)),
    ".csv": spreadsheet.encode,
    ".graph.json": model_explorer.encode,  # before ".json", which it ends in
    ".json": chrome_trace.encode,
}
DOCUMENT_FORMATS: dict[str, Callable[[Document], bytes]] = {".html": page.encode_document, ".md": markdown.encode}


def encode(subject: Analysis | Document, file_name: str) -> bytes:
    """A run is given as its analysis, and any other result as its document. `file_name` may be a suffix alone."""
    suffix = next((suffix for suffix in FORMATS if file_name.lower().endswith(suffix)), "")
    if isinstance(subject, Analysis) and suffix:
        return FORMATS[suffix](subject)
    if isinstance(subject, Document) and suffix in DOCUMENT_FORMATS:
        return DOCUMENT_FORMATS[suffix](subject)
    raise RooflightError(
        "unknown-export-format",
        "Cannot tell which format to export '{name}' in. End its name in .html or .md (a report) or, for a run, "
        ".csv (the kernel table), .json (a trace for Perfetto) or .graph.json (a graph for Model Explorer).",
        name=file_name,
    )


def export(subject: Analysis | Document, path: Path, writer: Writer) -> None:
    content = encode(subject, path.name)
    writer.reserve(path).write(content)
