"""bfloat16 and float8 at a model's boundary, through real workers."""

import ml_dtypes
import numpy as np
import onnx
import pytest

from rooflight.execution.control import Control
from rooflight.execution.worker.outputs import ComputeOutputs
from rooflight.execution.worker.session import SessionSpec
from rooflight.execution.worker.values import load_values, save_values
from rooflight.measure.prepare import open_context
from rooflight.records.spec import RunSpec
from tests.graphs import model, node, saved, value

TYPES = ("bfloat16", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz")
OPENVINO_TYPES = ("bfloat16", "float8_e4m3fn", "float8_e5m2")  # it has no fnuz


def layouts(name):
    """Every bit pattern, NaNs included, laid out in every awkward way."""
    dtype = np.dtype(getattr(ml_dtypes, name))
    every = np.arange(256**dtype.itemsize).astype(f"u{dtype.itemsize}").view(dtype).reshape(16, -1)
    return {
        "whole": every,
        "transposed": every.T,
        "strided": every[::-2, 1::3],
        "broadcast": np.broadcast_to(every[5, :4], (3, 4)),
        "scalar": every[3, 7, ...],
        "empty": every[:0],
    }


def bits(array):
    return array.view(f"u{array.dtype.itemsize}")


def through_worker(tmp_path, provider, feeds, op, result_type=None):
    """Runs each input through a node of its own, and returns the results."""
    codes = {name: onnx.helper.np_dtype_to_tensor_dtype(array.dtype) for name, array in feeds.items()}
    nodes = [node(op, name, f"{name}.out", **({"to": result_type} if result_type else {})) for name in feeds]
    inputs = [value(name, array.shape, codes[name]) for name, array in feeds.items()]
    outputs = [value(f"{name}.out", None, result_type or codes[name]) for name in feeds]
    path = saved(model(nodes, inputs, outputs, opset=21), tmp_path)
    save_values(tmp_path / "feeds.npz", feeds)
    with open_context(RunSpec(str(path), provider), Control()) as context:
        session = SessionSpec(context.target, path, tmp_path / "feeds.npz", {})
        second_run = load_values(context.run(ComputeOutputs(session, 2)).result[1])
    return {name.removesuffix(".out"): array for name, array in second_run.items()}


@pytest.mark.parametrize(("provider", "types"), [("cpu", TYPES), ("openvino", OPENVINO_TYPES)])
def test_round_trips_are_bit_exact(tmp_path, provider, types):
    feeds = {f"{name}.{layout}": array for name in types for layout, array in layouts(name).items()}
    results = through_worker(tmp_path, provider, feeds, "Identity")
    for name, array in feeds.items():
        assert (results[name].dtype, results[name].shape) == (array.dtype, array.shape), name
        np.testing.assert_array_equal(bits(results[name]), bits(array), name)


@pytest.mark.parametrize(("provider", "types"), [("cpu", TYPES), ("openvino", OPENVINO_TYPES)])
def test_the_runtime_reads_the_numbers_that_we_mean(tmp_path, provider, types):
    """A round trip alone would not notice one type passed off as another."""
    feeds = {name: layouts(name)["transposed"] for name in types}
    results = through_worker(tmp_path, provider, feeds, "Cast", onnx.TensorProto.FLOAT)
    for name, array in feeds.items():
        with np.errstate(invalid="ignore"):
            np.testing.assert_allclose(results[name], array.astype(np.float32), rtol=0, atol=1e-37, err_msg=name)
