"""FLOPs are the model's own work, whatever the runtime pads and whichever operands a kernel lists."""

import numpy as np
import pytest

from rooflight.analysis.analyse import analyse
from rooflight.analysis.costs.rules import cost_of
from rooflight.records.graph import Graph, Node, Value
from tests.analysis.costs.kernels import ints, op, t, w
from tests.field.traces import imported, ones, profiled, record, synthetic_op_summary
from tests.graphs import model, node, saved, value, weight
from tests.runs import synthetic_run


def test_one_output_channel_counts_as_one(tmp_path):
    nodes = [node("Conv", "x w", "y", pads=[1] * 4)]
    path = saved(model(nodes, [value("x", [1, 32, 128, 128])], [value("y")], [weight("w", 1, 32, 3, 3)]), tmp_path)
    analysis = profiled(path)
    (conv,) = (result for result in analysis.kernels if result.flops)
    assert conv.flops == 9_437_184
    assert conv.executed_flops == 9_437_184 * conv.kernel.outputs[0].shape[1]


def test_a_whole_network_with_odd_channels_counts_as_its_nodes_do(tmp_path):
    nodes = [
        node("Cast", "half", "w", to=1),
        node("Conv", "x w", "a"),
        node("Conv", "a depthwise", "b", pads=[1] * 4, group=20),
        node("Sigmoid", "b", "gate"),
        node("Mul", "gate b", "c"),
        node("Conv", "c last", "y"),
    ]
    weights = [weight("half", 20, 3, 1, 1, dtype=np.float16), weight("depthwise", 20, 1, 3, 3)]
    path = saved(
        model(nodes, [value("x", ["n", 3, 8, 8])], [value("y")], [*weights, weight("last", 5, 20, 1, 1)]), tmp_path
    )
    flops = [result.flops for result in imported(record(path, x=ones(1, 3, 8, 8)), path).kernels if result.flops]
    assert flops == [2 * 64 * 20 * 3, 2 * 64 * 20 * 9, 64 * 20, 2 * 64 * 5 * 20]


@pytest.mark.parametrize(
    ("source", "executed", "operands", "attributes", "per_element"),
    [
        ("MaxPool", "MaxPool", [], {"kernel_shape": [3, 3]}, 9),
        ("Tanh", "Tanh", [], {}, 1),
        ("BatchNormalization", "Conv", [w(32, 1, 1, 1), w(32)], {}, 3),
    ],
)
def test_kernels_between_padded_convolutions_count_the_models_channels(
    source, executed, operands, attributes, per_element
):
    nodes = (Node("conv", "Conv", ("x", "w"), ("a",)), Node("middle", source, ("a",), ("y",)))
    graph = Graph(nodes, ("x",), ("y",), {"w": Value("float32", (20, 3, 1, 1), constant=True)})
    kernels = [
        op("Conv", [t(1, 3, 4, 4), w(32, 3, 1, 1)], [t(1, 32, 4, 4)], name="conv"),
        op(executed, [t(1, 32, 4, 4), *operands], [t(1, 32, 4, 4)], name="middle", attributes=attributes),
        op("ReorderOutput", [t(1, 32, 4, 4)], [t(1, 20, 4, 4)]),
    ]
    result = analyse(synthetic_run(kernels, graph=graph)).kernels[1]
    assert (result.flops, result.executed_flops) == (per_element * 20 * 16, per_element * 32 * 16)


def test_ascends_tiles_are_padding_when_the_model_is_given(tmp_path):
    nodes = [node("Conv", "x w", "y", "task0", pads=[1] * 4)]
    path = saved(model(nodes, [value("x", [1, 3, 8, 8])], [value("y")], [weight("w", 10, 3, 3, 3)]), tmp_path)
    trace = synthetic_op_summary(
        tmp_path, ("Conv2D", "1,1,8,8,16;9,1,16,16", "NC1HWC0;FRACTAL_Z", "1,1,8,8,16", "NC1HWC0")
    )
    (result,) = imported(trace, path).kernels
    assert (result.flops, result.executed_flops) == (2 * 64 * 10 * 27, 2 * 64 * 16 * 144)


TRANSPOSED, RESULT = [t(1, 2, 4, 4), w(2, 3, 2, 2)], [t(1, 3, 5, 5)]
DEFORMABLE = [t(1, 2, 4, 4), t(1, 8, 3, 3), w(3, 2, 2, 2)]


@pytest.mark.parametrize(
    ("kernel", "flops"),
    [
        (op("ConvTransposeWithDynamicPads", [*TRANSPOSED, ints(4)], RESULT), 2 * 32 * 12),
        (op("ConvTransposeWithDynamicPads", [*TRANSPOSED, ints(4), w(3)], RESULT), 2 * 32 * 12 + 75),
        (op("Deconvolution", [*TRANSPOSED, t(2, dtype="int32")], RESULT, domain="openvino"), 2 * 32 * 12),
        (op("Deconvolution", [*TRANSPOSED, w(3)], RESULT, domain="openvino"), 2 * 32 * 12 + 75),
        (op("DeformableConvolution", DEFORMABLE, [t(1, 3, 3, 3)], domain="openvino"), 2 * 27 * 8),
    ],
)
def test_only_a_bias_counts_as_a_bias(kernel, flops):
    assert cost_of(kernel).flops == flops
