"""The timing of devices that cannot run here, on synthetic stand-ins that behave as their runtimes' sources say."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import openvino as ov
import pytest

from rooflight.analysis.analyse import analyse
from rooflight.backends.onnxruntime import devices
from rooflight.backends.onnxruntime.session import OrtSession
from rooflight.execution.control import Control
from rooflight.execution.executor import Reply
from rooflight.execution.local import LocalExecutor
from rooflight.execution.worker import timing
from rooflight.execution.worker.target import Target
from rooflight.execution.worker.task import Job
from rooflight.measure import profile
from rooflight.measure.prepare import open_context
from rooflight.records.spec import RunSpec
from tests.graphs import model, node, saved, value, weight

OP_MS, LAUNCH_MS = 3.0, 0.01


class SyntheticCann:
    """A session and its binding. The provider has no Sync(), so only a run that may wait flushes its stream."""

    def __init__(self):
        self.now_ms = self.free_ms = 0.0
        self.runs = 0

    def run_with_iobinding(self, binding, options):
        self.runs += 1
        self.now_ms += LAUNCH_MS
        self.free_ms = max(self.free_ms, self.now_ms) + OP_MS
        if not options or options.get_run_config_entry("disable_synchronize_execution_providers") != "1":
            self.now_ms = self.free_ms

    def get_outputs(self):
        return [SimpleNamespace(name="y")]

    def io_binding(self):
        methods = ("bind_ortvalue_input", "bind_output", "synchronize_inputs", "synchronize_outputs")
        return SimpleNamespace(**dict.fromkeys(methods, lambda *arguments: None))


class TestCann:
    @pytest.fixture
    def pinned(self, monkeypatch):
        device = SyntheticCann()
        monkeypatch.setattr(devices, "create", lambda *arguments: device)
        monkeypatch.setattr(timing.time, "perf_counter", lambda: device.now_ms / 1000)
        session = OrtSession(Target(name="CANNExecutionProvider", memory="cann", on_cpu=False), Path("synthetic.onnx"))
        session.pin({"x": np.ones(4, np.float32)})
        return session, device

    def test_a_replay_and_a_ceiling_time_the_work_and_not_its_queueing(self, pinned):
        session, _ = pinned
        assert timing.slopes_ms(session.run, session.wait, 0.1)[0] == pytest.approx(OP_MS)
        assert OP_MS <= timing.best_queued_ms(session.run, session.wait, 0.1) <= OP_MS + LAUNCH_MS

    def test_waiting_adds_no_run(self, pinned):
        session, device = pinned
        before = device.runs
        timing.batch_ms(session.run, session.wait, 5)
        session.wait()
        assert device.runs - before == 5


class SyntheticNpu(ov.Core):
    """Computes on the CPU. It refuses dynamic shapes, has no executed graph, and counts only the last run."""

    available_devices = ("CPU", "NPU")
    counters = (("first?t_Convolution", "Convolution", "DPU", 70), ("soft", "SoftMax", "Shave", 30))

    def get_property(self, device, name):
        return "Synthetic NPU" if device == "NPU" else super().get_property(device, name)

    def compile_model(self, source, device, properties):
        if source.is_dynamic():
            raise RuntimeError("Upper bounds are not specified")
        compiled = super().compile_model(source, "CPU")
        request = compiled.create_infer_request()
        listed = [
            SimpleNamespace(
                node_name=name,
                node_type=kind,
                exec_type=unit,
                real_time=SimpleNamespace(total_seconds=lambda us=us: us / 1e6),
                status=SimpleNamespace(name="EXECUTED"),
            )
            for name, kind, unit, us in self.counters
        ]
        counted = SimpleNamespace(
            infer=request.infer,
            set_tensor=request.set_tensor,
            get_tensor=request.get_tensor,
            get_profiling_info=lambda: listed,
        )
        return SimpleNamespace(
            inputs=compiled.inputs,
            outputs=compiled.outputs,
            create_infer_request=lambda: counted,
            get_property=lambda name: [],
        )


def test_an_npu_s_layers_have_their_times_and_their_source_nodes_costs(tmp_path, monkeypatch):
    monkeypatch.setattr(ov, "Core", SyntheticNpu)
    monkeypatch.setattr(profile, "with_cached_start", lambda prepared, context, observation: observation)
    monkeypatch.setattr(
        LocalExecutor, "run", lambda executor, task, target=None: Reply(task.run(Job(executor.new_folder())), 0, 0)
    )
    nodes = [node("Conv", "x w", "a", "first"), node("Softmax", "a", "y", "soft", axis=1)]
    source = saved(model(nodes, [value("x", ["batch", 4, 8, 8])], [value("y")], [weight("w", 16, 4, 3, 3)]), tmp_path)
    with open_context(RunSpec(str(source), "openvino", device="NPU", dims={"batch": 2}, runs=2), Control()) as context:
        analysis = analyse(profile.record_run(context, check_outputs=False)[1])
    convolution, softmax = analysis.kernels
    assert (convolution.time_ms, softmax.time_ms) == pytest.approx((0.07, 0.03))
    assert convolution.flops == 2 * (2 * 16 * 6 * 6) * (4 * 9)
    assert convolution.compute_dtype == "fp16"  # An NPU has no fp32.
    assert convolution.bytes == 2 * (2 * 4 * 8 * 8 + 16 * 4 * 9 + 2 * 16 * 6 * 6)
    assert softmax.bytes == 2 * 2 * (2 * 16 * 6 * 6)
    assert "reshaped-to-inputs" in [warning.code for warning in analysis.run.warnings]
