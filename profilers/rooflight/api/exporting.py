"""Exports a run, or a stored result."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from rooflight.analysis.results import Analysis
from rooflight.api import results, runs
from rooflight.api.files import File, SourceFiles
from rooflight.api.results import OpenedResult
from rooflight.api.runs import OpenedRun
from rooflight.experiments.compare.results import Comparison, Sweep
from rooflight.experiments.fix.results import FixReport
from rooflight.experiments.generate.results import Generation
from rooflight.experiments.throughput.results import Throughput
from rooflight.reporting import facts
from rooflight.store.writer import Writer

if TYPE_CHECKING:
    from rooflight.reporting.export.document import Document

RESULT_SUFFIXES = (".html", ".md")
MAX_NAME_LENGTH = 100


def open_any(id_or_path: File) -> OpenedRun | OpenedResult:
    """Opens a run file, a stored run or a stored result. Never give it text from a browser, which may be a path."""
    name = os.fspath(id_or_path)
    if results.is_result_id(name) and not Path(name).is_file():
        return results.open_result(name)
    return runs.open_run(name)


def encode(opened: OpenedRun | OpenedResult, suffix: str) -> bytes:
    """Returns the content of an export.

    Args:
        opened: A run, or a stored result.
        suffix: ".html" or ".md"; for a run, also ".csv", ".json" or ".graph.json".

    Returns:
        The bytes of the file.

    Raises:
        RooflightError: There is no such format.
    """
    from rooflight.reporting.export import write  # It imports pandas and Plotly, which are slow to load.

    return write.encode(_subject(opened), suffix)


def export(opened: OpenedRun | OpenedResult, path: File) -> None:
    """Writes what `encode` returns for the path's suffix, but never over a file that was measured."""
    from rooflight.reporting.export import write

    writer = opened.sources.writer() if isinstance(opened, OpenedRun) else Writer(lambda: files_behind(opened.value))
    write.export(_subject(opened), Path(path), writer)


def file_name(opened: OpenedRun | OpenedResult, suffix: str = "") -> str:
    """Suggests a name that is valid on every system. A decoder's prefill and decode get different ones."""
    if isinstance(opened, OpenedResult):
        subject, details = opened.entry.label or opened.entry.model, [opened.entry.id]
    else:
        run = opened.run
        subject, details = facts.title(run), [run.provider.used, run.spec.dtype]
        if run.decoding:
            details += [run.decoding.phase, str(run.decoding.cached_tokens or run.decoding.new_tokens)]
    name = "-".join([subject.replace(".onnx", "")[:MAX_NAME_LENGTH], *details])
    return re.sub(r"[^\w.=-]+", "-", name).strip("-.") + suffix


def files_behind(result: results.Result) -> Iterator[Path]:
    """Lists the models and inputs that a result was measured on."""
    if isinstance(result, Comparison):
        specs = [analysis.run.spec for analysis in result.analyses]
    elif isinstance(result, Sweep):
        specs = [cell.spec for cell in result.cells[:1]]  # All cells read the same files.
    elif isinstance(result, FixReport):
        yield from map(Path, result.files)
        specs = [result.spec]
    elif isinstance(result, Throughput | Generation):
        specs = [variant.spec for variant in result.variants]
    else:
        specs = [opened.run.spec for opened in results.open_result(result.id).runs]
    for spec in specs:
        yield from SourceFiles(spec).paths()


def _subject(opened: OpenedRun | OpenedResult) -> "Analysis | Document":
    from rooflight.reporting.export import contents, serving

    if isinstance(opened, OpenedRun):
        return opened.analysis
    value = opened.value
    if isinstance(value, Comparison):
        document = contents.of_comparison(value)
    elif isinstance(value, Sweep):
        document = contents.of_sweep(value)
    elif isinstance(value, FixReport):
        document = contents.of_fix(value)
    elif isinstance(value, Throughput | Generation):
        document = serving.of_result(value)
    else:
        document = contents.of_experiment(value, opened.runs[0].run)
    if opened.entry.label:
        return replace(document, title=opened.entry.label, chips=[document.title, *document.chips])
    return document
