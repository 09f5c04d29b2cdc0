"""The real WebGPU provider, on software Vulkan. Its times say nothing of any GPU."""

from dataclasses import replace
from pathlib import Path

import pytest

from rooflight.analysis.analyse import analyse
from rooflight.errors import RooflightError
from rooflight.execution.control import Control
from rooflight.experiments.confirm.confirm import confirm
from rooflight.experiments.profile import measure
from rooflight.measure.prepare import open_context, prepare
from rooflight.records.spec import RunSpec
from tests.backends.rigs import installed
from tests.backends.shared_buffers import SharedBuffers
from tests.graphs import const, dense, model, node, saved, value, weight


def mixed(folder):
    """A large and a small product, a convolution, a view whose shape is worked out, and a Det for the CPU."""
    nodes = [
        node("MatMul", "x big", "a", "large"),
        node("MatMul", "s small", "b", "little"),
        node("Det", "b", "d", "det"),
        node("Mul", "a d", "c", "scale"),
        node("Reshape", "c image", "e", "view"),
        node("Conv", "e filter", "y", "conv"),
    ]
    weights = [
        weight("big", 384, 384),
        weight("small", 8, 8),
        const("image", [1, 4, 96, 384]),
        weight("filter", 4, 4, 1, 1),
    ]
    return str(saved(model(nodes, [value("x", [384, 384]), value("s", [8, 8])], [value("y")], weights), folder))


def by_source(analysis):
    return {name: result for result in analysis.kernels for name in result.kernel.source_nodes}


class TestPlugIn:
    @pytest.fixture(scope="class")
    @classmethod
    def analysis(cls, tmp_path_factory):
        with installed(tmp_path_factory, "webgpu"):
            spec = RunSpec(mixed(tmp_path_factory.mktemp("model")), "webgpu", device="software", runs=3)
            yield analyse(measure(spec, Control(), check_outputs=True))

    def test_it_matches_the_cpu_and_is_labelled_software(self, analysis):
        assert analysis.run.accuracy.relative_l2 < 1e-4
        assert "software adapter" in analysis.run.provider.caveats and "plug-in" in analysis.run.provider.runtime
        assert analysis.run.ceilings.dram_gbps > 0 and analysis.run.ceilings.gflops["fp32"] > 0

    def test_every_device_op_is_replayed(self, analysis):
        on_device = [result.kernel for result in analysis.kernels if result.kernel.provider == "webgpu"]
        assert {(k.timing, k.tracer_ms, bool(k.samples_ms), k.resolution_ms > 0) for k in on_device} == {
            ("isolated", 0, True, True)
        }

    def test_the_work_and_not_the_copy_after_it_takes_the_time(self, analysis):
        heaviest = max(analysis.kernels, key=lambda result: result.time_ms)
        assert heaviest.kernel.op != "MemcpyToHost"
        assert by_source(analysis)["large"].time_ms > 5 * by_source(analysis)["little"].time_ms

    def test_the_fallback_and_its_copies_have_reasons(self, analysis):
        assert by_source(analysis)["det"].kernel.provider == "cpu"
        copies = [r.kernel.op for r in analysis.kernels if "Det 'det' runs on the CPU" in (r.kernel.note or "")]
        assert copies == ["MemcpyToHost", "MemcpyFromHost"]

    def test_a_verdict_can_be_tested_on_the_device(self, analysis):
        assert not confirm(analysis, [by_source(analysis)["large"].index], Control()).confirmed

    def test_io_binding_leaves_out_the_copies_of_inputs_and_outputs(self, analysis, tmp_path):
        assert {"x to the device", "y back to the host"} <= {kernel.name for kernel in analysis.run.kernels}
        spec = RunSpec(str(saved(dense(), tmp_path)), "webgpu", device="software", options={"io_binding": "1"}, runs=3)
        run = measure(spec, Control(), check_outputs=True)
        assert [kernel.op for kernel in run.kernels] == ["MatMul", "Tanh"] and run.accuracy.relative_l2 < 1e-4

    def test_a_shared_cache_stays_on_the_device_and_gives_the_cpu_s_logits(self, analysis):
        def logits(provider, **settings):
            spec = RunSpec("sample:llama-gqa", provider, phase="decode", tokens=8, share_kv=True, **settings)
            with open_context(spec, Control()) as context:
                task = SharedBuffers(context.session_for(prepare(context)))
                tests = {"PYTHONPATH": str(Path(__file__).parents[2])}
                return (
                    context.on(replace(context.target, environment=context.target.environment | tests)).run(task).result
                )

        on_gpu, on_cpu = logits("webgpu", device="software"), logits("cpu")
        assert on_gpu["present_is_on_host"] == [False] * 8 and on_cpu["present_is_on_host"] == [True] * 8
        assert on_gpu["logits"] == pytest.approx(on_cpu["logits"], abs=1e-3)

    def test_a_device_that_is_not_listed_is_refused(self, analysis, tmp_path):
        with pytest.raises(RooflightError, match="WebGPU did not start"):
            measure(RunSpec(str(saved(dense(), tmp_path)), "webgpu", device="17"), Control())


def test_the_full_wheel_gives_device_timestamps(tmp_path_factory, tmp_path):
    with installed(tmp_path_factory, "webgpu", "onnxruntime-webgpu"):
        results = by_source(analyse(measure(RunSpec(mixed(tmp_path), "webgpu", runs=3), Control())))
    assert {(results[name].kernel.timing, results[name].kernel.tracer_ms) for name in ("large", "conv")} == {
        ("device", 0)
    }
    assert results["large"].time_ms > 5 * results["little"].time_ms
