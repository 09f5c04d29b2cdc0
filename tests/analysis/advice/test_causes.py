"""Each known cause of a slow kernel is named, on synthetic runs. The machine has 10 GB/s and 100 GFLOP/s."""

import shlex

import numpy as np
import pytest
from msgspec.structs import replace
from onnx import TensorProto

from rooflight.analysis.advice.rules import advise
from rooflight.models.describe import describe
from rooflight.records.experiment import OpExperiment, Timings
from rooflight.records.run import Environment
from rooflight.records.spec import RunSpec
from rooflight.reporting.reproduce import suggested_command
from tests.analysis.costs.kernels import op, t, w
from tests.analysis.machine import MB, analysed
from tests.graphs import const, model, node, value, weight

PRODUCT = describe(model([node("MatMul", "x w", "y", "layer")], [value("x")], [value("y")], [weight("w", 8, 8)]))


def findings(*kernels, **fields):
    return {each.id: each for each in advise(analysed(*kernels, **fields))}


def layer(time_ms):
    """2 GFLOP: 20 ms at the fp32 peak, and 5 in int8."""
    return op("MatMul", [t(1000, 1000), replace(w(1000, 1000), name="w")], [t(1000, 1000)], time_ms, name="layer")


def alone(name, time_ms, **variants):
    return (OpExperiment(Timings(time_ms, 1, 0.01), Timings(time_ms, 1, 0.01), kernels=(name,), **variants),)


@pytest.mark.parametrize(("time_ms", "gain_ms", "words"), [(400, 360, "is slow"), (25, 0, "Intel")])
def test_denormal_weights_are_named_with_their_layer_whether_or_not_this_cpu_minds(time_ms, gain_ms, words):
    found = findings(layer(time_ms), graph=PRODUCT, denormal_weights={"w": 0.5})
    assert "below-roof" not in found
    finding = found["denormal-weights"]
    assert (finding.recoverable_ms, finding.fix, finding.nodes) == (gain_ms, "zero-denormals", ("layer",))
    assert "50% of the weight 'w' of 'layer'" in finding.text and words in finding.text
    assert finding.shapes == ("MatMul(1000×1000, 1000×1000) → 1000×1000",)


@pytest.mark.parametrize(("ir", "named"), [(10, True), (3, False)])
def test_weights_listed_as_inputs_matter_from_ir_version_4(ir, named):
    proto = model(
        [node("MatMul", "x w", "y", "layer")], [value("x"), value("w")], [value("y")], [weight("w", 8, 8)], ir=ir
    )
    assert ("weights-listed-as-inputs" in findings(layer(25), graph=describe(proto))) == named


@pytest.mark.parametrize(("one_thread_ms", "gain_ms"), [(105, 75), (300, None)])
def test_a_kernel_that_uses_one_thread_of_four(one_thread_ms, gain_ms):
    fields = {
        "environment": Environment("", "", 4, 0, "", ""),
        "experiments": alone("CumSum", 100, one_thread_ms=one_thread_ms),
    }
    found = findings(op("CumSum", [t(MB)], [t(MB)], 100), **fields)
    assert list(found) == ["single-thread" if gain_ms else "below-roof"]
    assert not gain_ms or found["single-thread"].recoverable_ms == gain_ms


def test_padded_channels_are_no_work_of_the_models():
    graph = describe(model([node("Conv", "x w", "y", "conv")], [value("x")], [value("y")], [weight("w", 2, 16, 3, 3)]))
    conv = op("Conv", [t(1, 16, 102, 102), w(16, 16, 3, 3)], [t(1, 16, 100, 100)], 0.8, name="conv")
    analysis = analysed(conv, graph=graph)
    assert (analysis.kernels[0].flops, analysis.kernels[0].executed_flops) == (2 * 2e4 * 144, 2 * 16e4 * 144)
    (finding,) = advise(analysis)
    assert (finding.id, finding.recoverable_ms) == ("padded-channels", pytest.approx(0.7))
    assert "2×16×3×3 run as 16×16×3×3" in finding.text


@pytest.mark.parametrize(("rows", "found"), [(1, True), (500, False)])
def test_a_large_intermediate_that_is_reduced_at_once(rows, found):
    kernels = (
        op("Sub", [t(500, rows, 64, name="a"), t(rows, 500, 64, name="b")], [t(500, 500, 64, name="d")], 8),
        op("Mul", [t(500, 500, 64, name="d")] * 2, [t(500, 500, 64, name="s")], 14),
        op("ReduceSum", [t(500, 500, 64, name="s")], [t(500, 500, name="y")], 7),
    )
    finding = findings(*kernels).get("reduced-intermediate")
    assert bool(finding) == found
    assert not found or (len(finding.kernels) == 3 and "500×500×64, 64.0 MB" in finding.text)


def test_a_fused_kernel_that_is_slower_than_its_parts_comes_with_the_option_that_turns_it_off():
    fused = op("SkipLayerNormalization", [t(MB), t(MB), w(100)], [t(MB)], 10)
    analysis = analysed(
        fused, experiments=alone("SkipLayerNormalization", 8, unfused_ms=2), spec=RunSpec("my model.onnx", threads=2)
    )
    (finding,) = advise(analysis)
    assert (finding.id, finding.recoverable_ms) == ("slow-fusion", 7.5)
    assert shlex.split(suggested_command(analysis.run, finding, windows=False)) == [
        *("rooflight", "profile", "my model.onnx", "--option"),
        *("optimization.disable_specified_optimizers=SkipLayerNormFusion", "--threads", "2"),
    ]
    assert suggested_command(replace(analysis.run, imported_from="trace.json"), finding) is None


def test_pytorchs_nan_guard():
    nodes = [
        node("Softmax", "x", "p", "Softmax"),
        node("IsNaN", "p", "nan", "IsNaN"),
        node("Where", "nan zero p", "y", "Where"),
    ]
    graph = describe(model(nodes, [value("x"), value("zero")], [value("y")]))
    kernels = [op(name, [t(MB)], [t(MB)], time_ms) for name, time_ms in (("Softmax", 0.1), ("IsNaN", 1), ("Where", 4))]
    (finding,) = findings(*kernels, graph=graph).values()
    assert (finding.id, finding.recoverable_ms, finding.nodes) == ("nan-guards", 5, ("Where", "IsNaN"))


@pytest.mark.parametrize(
    ("mask_source", "hidden", "fix"),
    [("padding", -np.inf, None), ("padding", -1e30, "drop-nan-guards"), ("length", -np.inf, "drop-nan-guards")],
)
def test_the_guard_is_not_offered_for_dropping_if_an_input_can_hide_a_row(mask_source, hidden, fix):
    nodes = [
        node("MatMul", "x x", "scores"),
        node("Shape", "padding", "length"),
        node("Cast", mask_source, "visible", to=TensorProto.BOOL),
        node("Where", "visible zero hidden", "mask"),
        node("Add", "scores mask", "masked"),
        node("Softmax", "masked", "p", "Softmax"),
        node("IsNaN", "p", "nan", "IsNaN"),
        node("Where", "nan zero p", "y", "Where"),
    ]
    inputs = [value("x"), value("padding", [4], TensorProto.INT64)]
    constants = [const("zero", 0, np.float32), const("hidden", hidden, np.float32)]
    graph = describe(model(nodes, inputs, [value("y")], constants))
    kernels = [op(name, [t(MB)], [t(MB)], 1) for name in ("Softmax", "IsNaN", "Where")]
    assert findings(*kernels, graph=graph)["nan-guards"].fix == fix


def test_int8_arithmetic_is_predicted_from_the_measured_peaks():
    analysis = analysed(layer(24), graph=PRODUCT)
    (finding,) = advise(analysis)
    assert finding.recoverable_ms == pytest.approx(24 * 3 / 4 - 12e6 / 100e6)  # less a pass over 12 MB in L3
    assert "--error-budget 0.05" in suggested_command(analysis.run, finding, windows=False)
    assert not findings(
        layer(24), graph=PRODUCT, ceilings=replace(analysis.run.ceilings, gflops={"fp32": 100, "int8": 110})
    )
