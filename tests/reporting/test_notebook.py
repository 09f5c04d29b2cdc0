"""The example notebook runs, and its reports display richly."""

from pathlib import Path

import nbformat
from nbclient import NotebookClient

EXAMPLE = Path(__file__).parents[2] / "examples" / "rotary_embedding.ipynb"


def test_the_example_runs_from_rotary_embedding_to_its_fix(tmp_path):
    notebook = nbformat.read(EXAMPLE, as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    shown = [output.data for cell in notebook.cells for output in cell.get("outputs", ()) if "data" in output]
    pages = "".join(each.get("text/html", "") for each in shown)
    charts = [each["application/vnd.plotly.v1+json"] for each in shown if "application/vnd.plotly.v1+json" in each]
    assert "Rotary embedding (unfused)" in pages and "against A" in pages and "cells measured" in pages
    assert len(charts) >= 7  # three of the report, two of the comparison, and the sweep's
    assert (tmp_path / "rope-fixed.onnx").exists() and (tmp_path / "rope-fixed.html").exists()
