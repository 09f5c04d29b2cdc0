"""Synthetic models whose weights are the trouble, through the real command."""

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator

from tests.cli.command import report_of, rooflight
from tests.graphs import const, model, node, saved, value, weight

QUICK = ("--runs", 3, "--dram-gbps", 20, "--gflops", 100)


def finding(path, finding_id):
    (found,) = (each for each in report_of("profile", path, *QUICK)["findings"] if each["id"] == finding_id)
    return found


def fixed(path, fix):
    """Names the fix, so that it is kept whatever a race on a busy machine says."""
    rooflight("fix", path, "--out", path.with_name("fixed.onnx"), "--only", fix, *QUICK)
    return onnx.load(path.with_name("fixed.onnx")).graph


def test_weights_listed_as_inputs_are_named_and_unlisted(tmp_path):
    nodes = [node("Conv", "x w", "c", pads=[1] * 4, group=32), node("BatchNormalization", "c g b m v", "y")]
    weights = [weight("w", 32, 1, 3, 3), *(const(name, np.ones(32), np.float32) for name in "gbmv")]
    inputs = [value("x", [1, 32, 16, 16]), *(value(each.name, each.dims) for each in weights)]
    path = saved(model(nodes, inputs, [value("y")], weights), tmp_path)
    assert [each.name for each in fixed(path, finding(path, "weights-listed-as-inputs")["fix"]).input] == ["x"]


def test_denormal_weights_are_named_and_zeroed(tmp_path):
    decayed = np.full((64, 64, 1, 1), 0.1, np.float32)
    decayed[::2] = 1e-40
    nodes = [node("Conv", "x healthy", "a", "first"), node("Conv", "a decayed", "y", "second")]
    weights = [weight("healthy", 64, 64, 1, 1), const("decayed", decayed, np.float32)]
    path = saved(model(nodes, [value("x", [1, 64, 16, 16])], [value("y")], weights), tmp_path)
    found = finding(path, "denormal-weights")
    assert "50% of the weight 'decayed' of 'second'" in found["text"]
    (after,) = (numpy_helper.to_array(each) for each in fixed(path, found["fix"]).initializer if each.name == "decayed")
    assert not after[::2].any() and (after[1::2] == decayed[1::2]).all()


def test_a_saved_fp16_model_is_right_where_fp16_is_real(tmp_path):
    """One channel lies near 800, and its square passes fp16's 65,504."""
    nodes = [
        node("MatMul", "x w", "product"),
        node("Add", "product outlier", "stream"),
        node("ReduceMean", "stream", "mean", axes=[-1]),
        node("Sub", "stream mean", "centred"),
        node("Pow", "centred two", "square"),
        node("ReduceMean", "square", "variance", axes=[-1]),
        node("Add", "variance epsilon", "safe"),
        node("Sqrt", "safe", "deviation"),
        node("Div", "centred deviation", "y"),
    ]
    numbers = {"outlier": 800 * np.eye(64)[3], "two": 2, "epsilon": 1e-5}
    weights = [weight("w", 64, 64), *(const(name, data, np.float32) for name, data in numbers.items())]
    proto = model(nodes, [value("x", [1, 16, 64])], [value("y", [1, 16, 64])], weights, opset=14)
    rooflight("profile", saved(proto, tmp_path), "--dtype", "fp16", "--save-model", tmp_path / "half.onnx", *QUICK)
    half = onnx.load(tmp_path / "half.onnx")
    assert onnx.TensorProto.FLOAT16 in {each.data_type for each in half.graph.initializer}
    feeds = {"x": np.random.default_rng(0).standard_normal((1, 16, 64), np.float32)}
    expected, found = (ReferenceEvaluator(each).run(None, feeds)[0] for each in (proto, half))
    assert np.linalg.norm(found - expected) < 0.005 * np.linalg.norm(expected)
