"""Runs a recipe and its result in the test's own process, which is much quicker than through workers."""

import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx

from rooflight.execution.worker.values import save_values
from rooflight.models import walk
from rooflight.models.dtypes.conversion import convert_model
from rooflight.models.dtypes.messages import ConversionRequest, ConversionResult
from rooflight.models.dtypes.recipes import RECIPES
from rooflight.models.file import open_model
from tests.graphs import saved


class Result(NamedTuple):
    outcome: ConversionResult
    path: Path

    @property
    def model(self):
        return onnx.load(self.path)

    @property
    def notes(self):
        return " ".join(self.outcome.notes)

    def nodes(self, op=None):
        return [node for node in walk.nodes(self.model.graph) if op in (None, node.op_type)]

    def constants(self):
        return {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in walk.tensors(self.model.graph)}

    def executed_ops(self):
        """Returns the ops that ONNX Runtime's CPU provider runs for it."""
        path = self.path.with_name("executed.onnx")
        _session(self.path, path)
        return [node.op_type for node in walk.nodes(onnx.load(path).graph)]


def apply(proto, dtype, parent, feeds=(), recipe=None, **settings):
    """`feeds` are the calibration inputs, and `settings` are fields of the request."""
    folder = Path(tempfile.mkdtemp(dir=parent))
    model = open_model(saved(proto, folder))
    skeleton, path = saved(model.proto, folder, "skeleton.onnx"), folder / "converted.onnx"
    files = tuple(str(folder / f"feeds{index}.npz") for index in range(len(feeds)))
    for file, values in zip(files, feeds, strict=True):
        save_values(Path(file), values)
    paths = str(skeleton), str(folder), str(path)
    request = ConversionRequest(recipe or RECIPES[dtype][0], dtype, *paths, calibration_files=files, **settings)
    return Result(convert_model(request, folder, lambda stage, done: None), path)


def run(model, feeds):
    """Returns the outputs of a proto or a Result."""
    return _session(model.path if isinstance(model, Result) else model.SerializeToString()).run(None, feeds)


def error(original, result, feeds, output=0):
    """Returns the relative L2 error of one output."""
    expected, found = (run(model, feeds)[output].astype(np.float64) for model in (original, result))
    assert found.shape == expected.shape
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def normal(*shape, seed=0, dtype=np.float32):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def _session(source, executed=""):
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level, options.optimized_model_filepath = 1, 3, str(executed)
    return ort.InferenceSession(source, options, ["CPUExecutionProvider"])
