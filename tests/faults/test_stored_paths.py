"""What is stored names the same files from any working folder."""

import os
import sys
from pathlib import Path

import numpy as np

from rooflight.execution.control import Control
from rooflight.measure.prepare import open_context
from rooflight.measure.profile import record_run, with_absolute_paths
from rooflight.models.file import open_model
from rooflight.records.spec import RunSpec
from tests.graphs import dense, saved


def test_a_run_stores_its_model_inputs_and_interpreter_as_absolute_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(Path(sys.executable).parent)
    saved(dense(), tmp_path)
    np.save(tmp_path / "x.npy", np.ones((4, 64), np.float32))
    folder, python = os.path.relpath(tmp_path), f"./{Path(sys.executable).name}"
    with open_context(RunSpec(folder, inputs=(f"x={folder}/x.npy",), python=python, runs=2), Control()) as context:
        stored = record_run(context, check_outputs=False)[1].spec
    monkeypatch.chdir(tmp_path.anchor)
    paths = [Path(stored.model), Path(stored.inputs[0].removeprefix("x=")), Path(stored.python)]
    assert all(path.is_absolute() for path in paths)
    assert all(map(Path.samefile, paths, [tmp_path / "model.onnx", tmp_path / "x.npy", sys.executable]))


def test_a_custom_op_library_is_stored_as_an_absolute_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("synthetic.so").touch()
    spec = RunSpec(str(saved(dense(), tmp_path)), custom_ops=("synthetic.so",))
    with open_context(spec, Control()) as context:
        stored = with_absolute_paths(spec, open_model(spec.model).graph, context.target)
    assert stored.custom_ops == (str(tmp_path / "synthetic.so"),)
