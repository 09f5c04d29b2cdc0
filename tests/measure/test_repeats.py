"""What a model's second profile takes from its first, in real workers."""

import pytest
from msgspec import structs

from rooflight.backends.context import ExecutionContext
from rooflight.backends.onnxruntime import remembered
from rooflight.backends.onnxruntime.session import OrtSession
from rooflight.backends.onnxruntime.tasks import Profile
from rooflight.execution.executor import Reply
from rooflight.execution.worker.task import Job
from rooflight.models import fingerprint
from rooflight.models.file import open_model
from rooflight.records.kernel import Kernel
from rooflight.records.spec import RunSpec
from tests.graphs import model, node, saved, value, weight
from tests.measure.test_memory import record


def layer(activation):
    nodes = [node("MatMul", "x w", "h"), node(activation, "h", "y")]
    return model(nodes, [value("x", [4, 32])], [value("y")], [weight("w", 32, 64)])


def structure(run):
    return [(kernel.name, kernel.op, kernel.inputs, kernel.outputs, kernel.attributes) for kernel in run.kernels]


@pytest.fixture
def spec(tmp_path):
    return RunSpec(str(saved(layer("Softmax"), tmp_path)), runs=3)


@pytest.fixture
def tasks(monkeypatch):
    """Lists, for each worker, whether it wrote out the graph and whether it calibrated the tracer."""
    seen, run = [], ExecutionContext.run

    def recording(context, task):
        seen.append((task.executed is not None, task.chain is not None))
        return run(context, task)

    monkeypatch.setattr(ExecutionContext, "run", recording)
    monkeypatch.setattr(Reply, "machine_was_busy", False)
    monkeypatch.setattr(remembered, "tracer_cost_is_small", lambda _: True)
    return seen


def test_a_repeat_makes_all_its_runs_but_reuses_the_graph_and_the_tracers_cost(spec, tasks):
    first, second = record(spec), record(spec)
    assert tasks == [(True, True), (False, False)]
    assert structure(second) == structure(first)
    assert second.kernels[0].inputs[1].shape == (32, 64)  # The trace alone leaves this packed weight out.
    assert [kernel.tracer_ms for kernel in second.kernels] == [kernel.tracer_ms for kernel in first.kernels]
    assert len(second.latencies_ms) == 3
    assert len(second.kernels[0].samples_ms) == len(first.kernels[0].samples_ms)


@pytest.mark.parametrize(("turns_pay", "loads"), [(True, 2), (False, 1)])
def test_a_repeat_loads_the_model_again_only_to_take_turns(spec, tasks, monkeypatch, turns_pay, loads):
    first, models, open_session = record(spec), [], OrtSession.__init__

    def counting(session, target, path, *files):
        models.append(path)
        open_session(session, target, path, *files)

    monkeypatch.setattr(OrtSession, "__init__", counting)
    monkeypatch.setattr(Profile, "_may_take_turns", lambda *_: True)
    monkeypatch.setattr(Profile, "_turns_pay", lambda *_: turns_pay)
    monkeypatch.setattr(ExecutionContext, "run", lambda context, task: Reply(task.run(Job(context.new_folder())), 1, 0))
    second = record(spec)
    assert len(models) == loads
    assert len(second.latencies_ms) == 3 <= len(second.kernels[0].samples_ms)
    assert second.memory.untraced
    assert second.peak_memory_bytes == first.peak_memory_bytes


def test_a_tracers_cost_from_a_busy_machine_is_not_kept(spec, tasks, monkeypatch):
    for busy in (True, False, False):
        monkeypatch.setattr(Reply, "machine_was_busy", busy)
        record(spec)
    assert tasks == [(True, True), (False, True), (False, False)]


def test_another_model_in_the_same_file_other_settings_or_other_inputs_reuse_nothing(spec, tasks, tmp_path):
    record(spec)
    record(structs.replace(spec, optimization="none"))
    record(structs.replace(spec, seed=1))
    saved(layer("Erf"), tmp_path)
    assert record(spec).kernels[-1].op == "Erf"
    assert tasks == [(True, True)] * 4


@pytest.mark.parametrize(
    ("stale", "later"),
    [
        ({"runtime": "ONNX Runtime 0.1"}, [(True, True), (False, False)]),
        ({"kernel_digest": "0"}, [(True, False), (True, False)]),
    ],
)
def test_another_runtime_or_other_kernels_are_profiled_again(spec, tasks, monkeypatch, stale, later):
    first, load = record(spec), remembered.load
    with monkeypatch.context() as patch:
        patch.setattr(remembered, "load", lambda *request: structs.replace(load(*request), **stale))
        assert structure(record(spec)) == structure(first)
    record(spec)
    assert tasks == [(True, True), (False, False), *later]


@pytest.mark.parametrize(("traced_ms", "small"), [(0.105, True), (0.055, False)])
def test_the_tracers_cost_is_small_only_beside_long_kernels(traced_ms, small):
    kernel = Kernel("synthetic", "Add", "cpu", "kernel", (traced_ms,), tracer_ms=0.005)
    assert remembered.tracer_cost_is_small([kernel] * 10) == small


def test_a_large_models_checksum_is_read_once_for_each_version_of_its_file(spec, tmp_path, monkeypatch):
    reads, checksum = [], fingerprint._checksum
    monkeypatch.setattr(fingerprint, "_LARGE_BYTES", 0)
    monkeypatch.setattr(fingerprint, "_checksum", lambda opened: reads.append(opened) or checksum(opened))
    first, again = (fingerprint.model_info(open_model(spec.model)) for _ in range(2))
    assert (again, len(reads)) == (first, 1)
    saved(layer("Erf"), tmp_path)
    assert fingerprint.model_info(open_model(spec.model)).checksum != first.checksum
