"""Downloads of runs, results and models. Each is built only when it is asked for."""

import io
import zipfile
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

import streamlit as st

from rooflight.api import exporting, runs
from rooflight.api.results import OpenedResult
from rooflight.api.runs import OpenedRun
from rooflight_app.workbench import access
from rooflight_app.workbench.parts import ui

_LABELS = {
    ".html": "Report (HTML, opens offline)",
    ".md": "Report (Markdown)",
    ".csv": "Kernels (CSV)",
    ".json": "Trace for Perfetto (JSON)",
    ".graph.json": "Graph for Model Explorer (JSON)",
}


def run_menu(opened: OpenedRun) -> None:
    run, stem = opened.run, exporting.file_name(opened)
    with st.popover("Export", icon=":material/download:"):
        _formats(opened, _LABELS)
        ui.download("Run file", partial(runs.encode_run_file, run), stem + runs.RUN_FILE_SUFFIX, width="stretch")
        if not access.why_not_rerun(run) and (files := runs.converted_model_files(run)):
            model("Converted model", files, stem, width="stretch")


def result_menu(stored: OpenedResult) -> None:
    with st.popover("Export", icon=":material/download:"):
        _formats(stored, exporting.RESULT_SUFFIXES)


def _formats(opened: OpenedRun | OpenedResult, suffixes: Iterable[str]) -> None:
    for suffix in suffixes:
        encode = partial(exporting.encode, opened, suffix)
        ui.download(_LABELS[suffix], encode, exporting.file_name(opened, suffix), width="stretch")


def model(label: str, files: Sequence[Path], stem: str, **options: str) -> None:
    """Offers a model for download: one file as it is, or several as a zip."""
    data, suffix = (files[0].read_bytes, files[0].suffix) if len(files) == 1 else (partial(zipped, files), ".zip")
    # A click redraws the page, which then says so if the files have been cleared from the cache since.
    ui.download(label, data, stem + suffix, on_click="rerun", **options)


def zipped(files: Sequence[Path]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for file in files:
            archive.write(file, file.name)
    return buffer.getvalue()
