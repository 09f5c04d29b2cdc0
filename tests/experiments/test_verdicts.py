"""The experiments that a profile runs by itself. No test here rests on a time that is within a factor of five."""

import numpy as np
import onnx
import pytest

import rooflight
from rooflight.execution.control import Control
from rooflight.experiments.profile import measure
from rooflight.models import stand_ins
from rooflight.models.denormals import denormal_shares
from rooflight.models.file import open_model
from rooflight.models.slicing import sliced
from rooflight.records.graph import Graph
from rooflight.records.spec import RunSpec
from tests.analysis.costs.kernels import ints, op, t, w
from tests.graphs import const, model, node, saved, value, weight

OPSET_17 = Graph(opsets={"": 17})


def input_shapes(subgraph):
    return [[dim.dim_value for dim in info.type.tensor_type.shape.dim] for info in subgraph.proto.graph.input]


def profile_power(folder, name, provider):
    """Gives the run, and whether it timed ops alone."""
    nodes = [node("Pow", "x exponent", "y", name)]
    path = saved(model(nodes, [value("x", [300, 1024])], [value("y")], [const("exponent", 2.7, np.float32)]), folder)
    stages = []
    run = measure(RunSpec(str(path), provider, runs=3, threads=1), Control(lambda stage, _: stages.append(stage)))
    return run, any("alone" in stage for stage in stages)


@pytest.mark.parametrize("provider", ["cpu", "openvino"])
def test_an_op_and_shape_is_tried_once_whichever_model_has_it(tmp_path, provider):
    first, second, other = (profile_power(tmp_path, name, provider) for name in ("power", "power", "other"))
    assert (first[1], second[1], other[1]) == (True, False, False)
    assert first[0].experiments[0].warm == second[0].experiments[0].warm == other[0].experiments[0].warm
    assert first[0].experiments[0].warm.op_ms > 0


def test_a_fused_layer_norm_has_the_time_of_all_its_instances(tmp_path):
    nodes, last = [], "x"
    for index in range(3):
        nodes += [
            node("MatMul", f"{last} w", f"h{index}"),
            node("Add", f"h{index} bias", f"b{index}"),
            node("Add", f"b{index} {last}", f"s{index}"),
            node("LayerNormalization", f"s{index} scale shift", last := f"n{index}"),
        ]
    weights = [weight("w", 64, 64), *(weight(name, 64) for name in ("bias", "scale", "shift"))]
    report = rooflight.profile(model(nodes, [value("x", [1, 16, 64])], [value(last)], weights), runs=2, progress=False)
    norms = report.kernels[report.kernels.op.str.contains("LayerNormalization")]
    assert "SkipLayerNormalization" in set(norms.op)
    assert list(norms.pattern) == ["layer_norm"] * 3
    assert report.patterns.time_ms[0] == pytest.approx(norms.time_ms.sum())


def test_a_kernel_is_built_again_from_its_record_unless_unknown_values_decide_its_work():
    square = stand_ins.kernel_alone(op("Mul", [t(8, 4, name="a")] * 2, [t(8, 4)]), OPSET_17)
    assert input_shapes(square) == [[8, 4]]
    half = stand_ins.kernel_alone(op("Slice", [t(8, 4, name="a"), ints(1), ints(1)], [t(8, 2)]), OPSET_17)
    result = onnx.shape_inference.infer_shapes(half.proto).graph.output[0]
    assert [dim.dim_value for dim in result.type.tensor_type.shape.dim] == [8, 2]
    assert stand_ins.kernel_alone(op("Gather", [w(100, 4), ints(50)], [t(50, 4)]), OPSET_17) is None


@pytest.mark.parametrize(
    ("kernel", "shapes"),
    [
        (op("Add", [t(4, 100, 64, name="a"), t(100, 64, name="b")], [t(4, 100, 64)]), [[1, 40, 64], [40, 64]]),
        (op("MatMul", [t(100, 100, name="a"), t(100, 64, name="b")], [t(100, 64)]), [[10, 100], [100, 64]]),
        (op("Conv", [t(1, 8, 50, 50, name="a"), w(8, 8, 1, 1)], [t(1, 8, 50, 50)]), [[1, 8, 5, 50]]),
    ],
)
def test_a_tenth_of_an_op_keeps_its_last_axis_its_depth_and_its_channels(kernel, shapes):
    assert input_shapes(sliced(stand_ins.kernel_alone(kernel, OPSET_17), 0.1)) == shapes


def test_denormals_are_found_in_small_weights_and_sampled_in_large_ones(tmp_path):
    small, large = np.ones((10, 10), np.float32), np.ones((1000, 1000), np.float32)
    small[0], large[:, ::2] = 1e-39, -1e-42
    weights = [const("small", small, "f"), const("large", large, "f"), const("healthy", np.zeros((50, 50)), "f")]
    path = saved(model([node("Neg", "x", "y")], [value("x", [1])], [value("y")], weights), tmp_path)
    assert denormal_shares(open_model(path)) == {"small": 0.1, "large": 0.5}
