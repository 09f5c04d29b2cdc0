"""fp16 overflow, which shows only where fp16 is real: here, in ONNX's reference evaluator."""

import numpy as np
from onnx.reference import ReferenceEvaluator

from tests.models.dtypes import bench
from tests.models.dtypes.bench import normal
from tests.models.dtypes.test_mixed import WIDTH, node, relative, synthetic_model

FEEDS = {"x": normal(1, 16, WIDTH)}


def norm_with_an_outlier(size):
    nodes = [
        node("MatMul", "x w", "product"),
        node("Add", "product outlier", "stream"),
        node("Pow", "stream two", "square"),
        node("ReduceMean", "square", "variance", axes=[-1]),
        node("Add", "variance epsilon", "safe"),
        node("Sqrt", "safe", "deviation"),
        node("Div", "stream deviation", "normal"),
        node("Mul", "normal gain", "y"),
    ]
    weights = {"w": normal(WIDTH, WIDTH, seed=1), "outlier": size * np.eye(WIDTH)[3], "two": 2, "epsilon": 1e-5}
    return synthetic_model(nodes, weights | {"gain": np.ones(WIDTH)})


def test_a_norm_whose_square_overflows_stays_in_fp32_and_the_rest_does_not(tmp_path):
    proto = norm_with_an_outlier(800)
    result = bench.apply(proto, "fp16", tmp_path, [FEEDS])
    assert relative(ReferenceEvaluator(result.model).run(None, FEEDS)[0], bench.run(proto, FEEDS)[0]) < 2e-3
    assert "overflow fp16 or come near it: 1 Pow, 1 ReduceMean, 1 Add, 1 Sqrt, from 'square' on" in result.notes
    assert result.outcome.converted_nodes == 3


def test_a_norm_within_range_is_converted(tmp_path):
    result = bench.apply(norm_with_an_outlier(50), "fp16", tmp_path, [FEEDS])
    assert result.outcome.converted_nodes == 8
    assert "overflow" not in result.notes


def test_a_mask_is_clamped_and_is_no_overflow(tmp_path):
    nodes = [node("Add", "x mask", "masked"), node("Softmax", "masked", "y")]
    proto = synthetic_model(nodes, {"mask": np.where(np.arange(WIDTH) < 9, 0, -1e9)})
    result = bench.apply(proto, "fp16", tmp_path, [FEEDS])
    assert result.outcome.converted_nodes == 2


def test_kept_nodes_stay_in_fp32(tmp_path):
    result = bench.apply(norm_with_an_outlier(1), "fp16", tmp_path, [FEEDS], keep=("product",))
    assert result.constants()["w"].dtype == np.float32
    assert result.outcome.converted_nodes == 7
