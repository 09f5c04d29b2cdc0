"""The whole precision search on a small synthetic model. Its layers' times are synthetic too, so nothing is timed."""

import time
from types import SimpleNamespace

import numpy as np
import onnx
import pytest

from rooflight.execution.control import Control
from rooflight.execution.worker.values import save_values
from rooflight.experiments.fix.evaluation import Evaluator
from rooflight.experiments.fix.fix import NotApplicable
from rooflight.experiments.fix.precision import by_layer, curve
from rooflight.experiments.fix.precision.padding import padded_copies
from rooflight.experiments.fix.precision.saturation import choose_int8_scheme
from rooflight.experiments.fix.precision.savings import LayerTimes, measure_savings
from rooflight.experiments.fix.precision.search import search_precision
from rooflight.measure.prepare import open_context, prepare
from rooflight.models.file import open_model
from rooflight.records.spec import RunSpec
from tests.graphs import saved
from tests.models.dtypes import bench
from tests.models.dtypes.bench import normal
from tests.models.dtypes.test_mixed import WIDTH, node, synthetic_model


def four_branches():
    """Nearly all of the output comes from "loud", so an error there costs 100 times as much as in another branch."""
    gains = {"loud": 100, "quiet": 1, "slow": 1, "kept": 1}
    nodes = [node("MatMul", f"x {name}_weight", name) for name in gains]
    weights = {
        f"{name}_weight": gain * normal(WIDTH, WIDTH, seed=seed) for seed, (name, gain) in enumerate(gains.items())
    }
    return synthetic_model([*nodes, node("Sum", " ".join(gains), "y")], weights, (1, 32, WIDTH))


def search(proto, folder, budget, keep=(), dtype="as-is", seconds=600):
    """Returns the search, the points that it announced, and the best point's model."""
    with open_context(RunSpec(str(saved(proto, folder)), threads=1), Control()) as context:
        prepared, announced = prepare(context), []
        evaluator, deadline = Evaluator(prepared, context), time.monotonic() + seconds
        found = search_precision(prepared, context, evaluator, budget, keep, dtype, deadline, announced.append)
        return found, announced, found.best and onnx.load(found.build(found.best).prepared.path)


@pytest.fixture
def synthetic_times(monkeypatch):
    def savings(context, quantizer, recipes, max_seconds):
        measured = measure_savings(context, quantizer, recipes, 0)
        assert all(list(each.saved_ms) == list(recipes) for each in measured.values())  # Every recipe ran.
        return {name: LayerTimes(1, {"int8-dynamic": -0.1 if name == "slow" else 0.5}) for name in measured}

    monkeypatch.setattr(by_layer, "measure_savings", savings)
    monkeypatch.setattr(curve.Curve, "_race", lambda self, changed, target: 1.5)


@pytest.mark.usefixtures("synthetic_times")
def test_it_quantizes_only_the_layers_that_gain_fit_the_budget_and_are_not_kept(tmp_path):
    found, announced, model = search(four_branches(), tmp_path, 0.002, keep=["kept"])
    assert found.best.plan == {"quiet": "int8-dynamic"}
    assert announced[-1] is found.best
    assert 0 < bench.error(four_branches(), model, {"x": normal(1, 32, WIDTH, seed=77)}) < 0.002
    layers = {layer.name: layer for layer in found.layers}
    assert {name: layer.chosen for name, layer in layers.items()} == {"loud": False, "quiet": True, "slow": False}
    assert layers["loud"].error == pytest.approx(100 * layers["quiet"].error, rel=0.3)
    assert layers["slow"].error is None
    assert found.points[-1].plan.keys() == {"loud", "quiet"}
    assert found.points[-1].error > 0.002


def test_with_no_time_left_it_tries_nothing_and_says_so(tmp_path):
    found, announced, _ = search(four_branches(), tmp_path, 0.05, seconds=0)
    assert not found.points and not announced
    assert "ran out of time" in found.notes[0]


def test_a_model_with_no_layers_is_refused(tmp_path):
    with pytest.raises(NotApplicable, match="no MatMul or Gemm"):
        search(synthetic_model([node("Relu", "x", "y")], {}), tmp_path, 0.05, dtype="int8-dynamic")


def test_weights_get_8_bits_exactly_where_this_cpu_multiplies_them_without_saturating(tmp_path):
    proto = synthetic_model([node("MatMulInteger", "x w", "y")], {}, (8, 64))
    proto.graph.input[0].type.tensor_type.elem_type = onnx.TensorProto.UINT8
    proto.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.INT32
    proto.graph.initializer.append(onnx.numpy_helper.from_array(np.full((64, 64), 127, np.int8), "w"))
    is_exact = (bench.run(proto, {"x": np.full((8, 64), 255, np.uint8)})[0] == 64 * 255 * 127).all()
    with open_context(RunSpec(str(saved(proto, tmp_path))), Control()) as context:
        assert choose_int8_scheme(context).max_weight == (127 if is_exact else 63)


def test_a_text_sample_is_padded_on_each_side_and_keeps_its_last_token(tmp_path):
    ids, mask = np.arange(1, 9)[None], np.ones((1, 8), np.int64)
    save_values(tmp_path / "sample.npz", {"input_ids": ids, "attention_mask": mask})
    proto = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["": 17]>
        g (int64[1, n] input_ids, int64[1, n] attention_mask) => (int64[1, n] y) { y = Mul(input_ids, attention_mask) }
    """)
    left, right = padded_copies(SimpleNamespace(model=open_model(saved(proto, tmp_path))), [tmp_path / "sample.npz"])
    assert left["input_ids"].tolist() == [[0, 0, 1, 2, 3, 4, 5, 8]]
    assert right["attention_mask"].tolist() == [[1, 1, 1, 1, 1, 1, 0, 0]]
