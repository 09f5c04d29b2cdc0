"""OpenVINO's real GPU plug-in, on an OpenCL runtime for CPUs. Its times say nothing of any GPU."""

import os
import shlex
import sys
from pathlib import Path

import pytest

from rooflight.analysis.analyse import analyse
from rooflight.execution.control import Control
from rooflight.experiments.confirm.confirm import confirm
from rooflight.experiments.profile import measure
from rooflight.measure.prepare import open_context
from rooflight.measure.profile import record_run
from rooflight.records.spec import RunSpec
from tests.backends.rigs import installed
from tests.graphs import model, node, saved, value, weight
from tests.needs import missing

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the rig preloads a library, as only Linux can")


def with_gpu(python, folder):
    """Writes an interpreter in which OpenVINO finds a device called GPU."""
    if not (rig := os.environ.get("ROOFLIGHT_TESTS_OPENCL")):
        missing("it needs the OpenCL rig that .ci/rigs builds")
    script = folder / "python"
    command = shlex.join([str(Path(__file__).with_name("run.sh")), rig, python])
    script.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    script.chmod(0o755)
    return str(script)


def cnn(folder):
    """Three convolutions, a residual sum, a pooling and a classifier. The first bears the name of the model's input."""
    nodes = [
        node("Conv", "conv w1 b1", "a", "conv", pads=[1, 1, 1, 1]),
        node("Relu", "a", "b", "relu"),
        node("Conv", "b w2", "c", "wide", pads=[1, 1, 1, 1]),
        node("Conv", "c w3", "d", "depthwise", pads=[1, 1, 1, 1], group=32),
        node("Add", "d b", "e", "residual"),
        node("MaxPool", "e", "f", "pool", kernel_shape=[4, 4], strides=[4, 4]),
        node("Flatten", "f", "g", "flatten"),
        node("MatMul", "g w4", "y", "classifier"),
    ]
    weights = [weight("w1", 32, 16, 3, 3), weight("b1", 32), weight("w2", 32, 32, 3, 3), weight("w3", 32, 1, 3, 3)]
    weights.append(weight("w4", 2048, 10))
    return str(saved(model(nodes, [value("conv", ["batch", 16, 32, 32])], [value("y")], weights), folder))


def by_source(analysis):
    return {name: result for result in analysis.kernels for name in result.kernel.source_nodes}


@pytest.fixture(scope="module")
def profiles(tmp_path_factory, minilm):
    folder = tmp_path_factory.mktemp("gpu")
    python = with_gpu(sys.executable, folder)

    def profile(source, dims):
        on_gpu = measure(RunSpec(source, "openvino", dims=dims, device="GPU", python=python, runs=3), Control(), True)
        with open_context(RunSpec(source, dims=dims, runs=1), Control()) as context:
            return analyse(on_gpu), analyse(record_run(context, check_outputs=False)[1])

    return {"cnn": profile(cnn(folder), {}), "minilm": profile(minilm, {"sequence_length": 16})}


@pytest.mark.parametrize("name", ["cnn", "minilm"])
class TestProfile:
    def test_it_matches_the_cpu_and_says_what_it_did(self, profiles, name):
        run = profiles[name][0].run
        assert run.accuracy.relative_l2 < 1e-3
        assert "software adapter" in run.provider.caveats
        assert "reshaped-to-inputs" in [warning.code for warning in run.warnings]

    def test_its_time_is_costed_and_its_flops_are_the_cpu_s(self, profiles, name):
        on_gpu, on_cpu = profiles[name]
        assert on_gpu.costed_share >= 0.95
        flops = [sum(result.flops or 0 for result in analysis.kernels) for analysis in (on_gpu, on_cpu)]
        assert flops[0] == pytest.approx(flops[1], rel=0.1)

    def test_every_layer_has_a_time(self, profiles, name):
        """The counters are in whole µs, so a layer of a few elements may be under their resolution."""
        for result in profiles[name][0].kernels:
            assert result.time_ms or (result.unresolved and result.bytes < 1024), result.kernel.name

    def test_it_has_ceilings(self, profiles, name):
        ceilings = profiles[name][0].run.ceilings
        assert ceilings.dram_gbps > 0 and ceilings.gflops["fp32"] > 0


def test_a_layer_s_weights_and_work_come_from_its_source_nodes(profiles):
    wide = by_source(profiles["cnn"][0])["wide"]
    assert wide.flops == 2 * (32 * 32 * 32) * (32 * 9)
    assert wide.bytes == 4 * (2 * 32 * 32 * 32 + 32 * 32 * 9)


def test_a_convolution_has_its_own_time_and_not_that_of_a_reorder_of_the_same_name(profiles):
    layers = by_source(profiles["cnn"][0])
    assert layers["conv"].kernel.op == "Convolution" and layers["conv"].time_ms > layers["wide"].time_ms / 20


def test_a_verdict_can_be_tested_on_the_gpu(profiles):
    analysis = profiles["cnn"][0]
    assert not confirm(analysis, [by_source(analysis)["wide"].index], Control()).confirmed


def test_the_execution_provider_replays_measures_ceilings_and_confirms(tmp_path_factory, tmp_path):
    nodes = [node("MatMul", "x w", "a", "product"), node("Tanh", "a", "y", "tanh")]
    source = str(saved(model(nodes, [value("x", [128, 256])], [value("y")], [weight("w", 256, 256)]), tmp_path))
    with installed(tmp_path_factory, "openvino-ep") as status:
        spec = RunSpec(source, "openvino-ep", device="GPU", python=with_gpu(status.python, tmp_path), runs=3)
        analysis = analyse(measure(spec, Control(), check_outputs=True))
        product = next(result for result in analysis.kernels if result.kernel.op == "MatMul")
        assert analysis.run.accuracy.relative_l2 < 1e-3
        assert product.kernel.timing == "isolated" and product.time_ms > 0
        assert analysis.run.ceilings.dram_gbps > 0 and analysis.run.ceilings.gflops["fp32"] > 0
        assert not confirm(analysis, [product.index], Control()).confirmed
