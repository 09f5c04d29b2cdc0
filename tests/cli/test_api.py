import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto

import rooflight
from tests.graphs import dense, model, node, saved, value


def test_a_proto_its_bytes_and_its_file_give_the_same_kernels(tmp_path):
    for source in (dense(), dense().SerializeToString(), saved(dense(), tmp_path)):
        kernels = rooflight.profile(source, runs=2).kernels
        assert list(kernels.op) == ["MatMul", "Tanh"]
        assert list(kernels.flops) == [2 * 4 * 64 * 64, 4 * 64]


def test_arrays_set_the_inputs_whatever_their_type_and_strides():
    nodes = [node("Cast", "in/put", "y", to=TensorProto.FLOAT)]
    proto = model(nodes, [value("in/put", ["a", "b"], TensorProto.BFLOAT16)], [value("y")])
    array = np.ones((5, 3), ml_dtypes.bfloat16).T
    report = rooflight.profile(proto, inputs={"in/put": array}, runs=np.int64(2)).to_dict()
    assert (report["inputs"][0]["shape"], report["inputs"][0]["origin"]) == ([3, 5], "given")
    assert report["kernels"][0]["bytes"] == 15 * (2 + 4)


def test_a_report_survives_saving_and_compares_with_itself(tmp_path):
    report = rooflight.profile(dense(), runs=6)
    report.save(tmp_path / "run")
    assert rooflight.load(tmp_path / "run").to_dict() == report.to_dict()
    [change] = rooflight.compare(report, tmp_path / "run").to_dict()["changes"]
    assert (change["ratio"], change["verdict"]) == (1, "no clear difference")


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (dense(), {"thread": 1}, "Did you mean 'threads'"),
        (dense(), {"runs": "many"}, "runs"),
        (dense(), {"dims": {"n": 1.5}}, "dims"),
        (42, {}, "path, bytes or an onnx.ModelProto"),
    ],
)
def test_a_mistake_raises_our_error(source, options, message):
    with pytest.raises(rooflight.RooflightError, match=message):
        rooflight.profile(source, **options)
