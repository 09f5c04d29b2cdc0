"""Real calls on tiny models, and what is said of them."""

import threading

import numpy as np
import pytest
from onnx import TensorProto

import rooflight
from rooflight.api import serving
from rooflight.errors import RooflightError
from rooflight.execution.control import Control
from rooflight.execution.executor import Reply
from rooflight.execution.worker.concurrent_calls import Calls, Served, Window, call_together
from rooflight.execution.worker.session import SessionInfo
from rooflight.experiments.throughput.results import Throughput
from rooflight.measure.serving import load
from rooflight.records.serving import Setting
from rooflight.records.spec import RunSpec
from rooflight.reporting import throughput_facts
from tests.graphs import const, dense, model, node, saved, value, weight
from tests.workbench.forms import synthetic_rows

pytestmark = pytest.mark.usefixtures("in_process")

ONE_CELL = {"threads": 1, "concurrency": 1, "runs": 5, "progress": False}


class SyntheticCaller:
    def __init__(self, run):
        self.run = run


def test_callers_are_in_their_calls_at_the_same_time():
    together = threading.Barrier(3)
    met = set()

    def meet():
        if threading.get_ident() not in met:
            together.wait(60)
            met.add(threading.get_ident())

    calls = call_together([SyntheticCaller(meet)] * 3, Window(0, 30, 60))
    assert len(met) == 3 and len(calls.latencies_ms) >= 30


def test_a_callers_failure_ends_the_others():
    with pytest.raises(ZeroDivisionError):
        call_together([SyntheticCaller(lambda: None), SyntheticCaller(lambda: 1 / 0)], Window(600))


@pytest.mark.parametrize(
    ("calls", "elapsed_s", "is_over"), [(500, 0.9, False), (500, 1, True), (20, 1, False), (10, 1, True)]
)
def test_timing_goes_on_for_a_p99_only_if_that_is_within_reach(calls, elapsed_s, is_over):
    assert Window(1, 100, 6).is_over(calls, elapsed_s) == is_over


def synthetic_round(latencies_ms, wall_s, peak_bytes=1):
    return Reply(Served(Calls(latencies_ms, wall_s, 1.5 * wall_s, peak_bytes), 0.01, SessionInfo("synthetic")), 0, 0)


def test_rounds_are_pooled_and_p99_needs_a_hundred_calls():
    setting = Setting("as-is", 4, 1, 2, 1)
    first, second = synthetic_round(list(range(1, 61)), 1, 7), synthetic_round(list(range(61, 102)), 3, 5)
    short, whole = load._pool(setting, [first]), load._pool(setting, [first, second])
    assert (short.p99_ms, short.items_per_s, short.meets(60), short.meets(59)) == (None, 240, True, False)
    assert (whole.items_per_s, whole.p50_ms, whole.p99_ms, whole.cpu_cores, whole.peak_memory_bytes) == (
        101,
        51,
        100,
        1.5,
        7,
    )
    assert whole.python_share == pytest.approx(101 * 10e-6 / 4)
    headlines = [throughput_facts.headline(Throughput((), (), (short,), None, limit)) for limit in (60, 59)]
    assert headlines[0].startswith("The best setting with every call within 60.0 ms gives 240 items a second")
    assert "No setting" in headlines[1] and headlines[1].endswith("with 60.0 ms for the slowest of 60 calls.")


@pytest.mark.parametrize(("provider", "sessions"), [("cpu", [1, 2]), ("openvino", [1])])
def test_two_callers_are_measured_and_the_code_serves_the_model(provider, sessions, monkeypatch):
    monkeypatch.setattr("rooflight.experiments.throughput.throughput.PYTHON_BOUND_SHARE", 1e-9)
    found = rooflight.throughput(synthetic_rows(), provider, batch=3, **ONE_CELL | {"concurrency": 2})
    assert found.cells["sessions"].tolist() == sessions
    assert found.best["items_per_s"] == found.cells["items_per_s"].max()
    assert any("Python limits this rate" in each for each in found.warnings)
    assert provider == "cpu" or "'NUM_STREAMS': '2'" in found.code
    assert_serves(found.code)


def test_the_code_for_a_session_each_loads_one_for_each(tmp_path):
    from rooflight.backends.onnxruntime.concurrency import serving_code
    from rooflight.execution.worker.target import Target

    program = assert_serves(serving_code(Target(threads=1), str(saved(synthetic_rows(), tmp_path)), 2, 2))
    assert len(program["sessions"]) == 1  # The caller that served the request took the other.


def assert_serves(code):
    from onnx.numpy_helper import to_array

    program, x = {}, np.ones((3, 8), np.float32)
    exec(code, program)
    with program["pool"] as pool:
        answer = pool.submit(program["infer"], {"x": x}).result()[0]
    np.testing.assert_allclose(answer, np.tanh(x @ to_array(weight("w", 8, 8))), atol=1e-5)
    return program


def test_every_batched_input_grows_and_a_batch_that_fails_is_reported():
    """The model takes a batch of exactly 1 or 3, and a state whose batch is its second axis."""
    nodes = [node("GRU", "x w r - lengths state", "y", hidden_size=4), node("Mul", "y three_rows", "z")]
    inputs = [
        value("x", [5, "batch", 4]),
        value("lengths", ["batch"], TensorProto.INT32),
        value("state", [1, "batch", 4]),
    ]
    weights = [weight("w", 1, 12, 4), weight("r", 1, 12, 4), const("three_rows", np.ones((3, 1)), np.float32)]
    given = {"x": np.ones((5, 1, 4), np.float32), "lengths": np.array([5], np.int32)}
    found = rooflight.throughput(model(nodes, inputs, [value("z")], weights), batch=[2, 3], inputs=given, **ONE_CELL)
    assert found.cells["batch"].tolist() == [3]
    assert [(each["batch"], "did not run" in each["error"]) for each in found.to_dict()["failed"]] == [(2, True)]
    assert "x is 5×3×4" in " ".join(found.to_dict()["notes"])


def test_a_fixed_batch_counts_its_items_and_a_dtype_comes_with_its_error():
    found = rooflight.throughput(dense(), dtype="int8-dynamic", max_p99=1e-6, **ONE_CELL).to_dict()
    assert [(cell["dtype"], cell["batch"], cell["within_limit"]) for cell in found["cells"]] == [
        ("int8-dynamic", 4, False)
    ]
    assert found["best"] is found["code"] is None
    assert 0 < found["dtypes"][0]["output_error"] < 0.1


def test_cancelling_keeps_the_finished_cells(tmp_path):
    cancel = threading.Event()
    control = Control(lambda stage, _: stage.startswith("Batch 2") and cancel.set(), cancel)
    spec = RunSpec(str(saved(synthetic_rows(), tmp_path)), runs=5, threads=1)
    found = serving.throughput(spec, serving.Axes(batches=[1, 2], concurrency=[1]), None, control)
    assert found.interrupted and [cell.setting.batch for cell in found.cells] == [1]
    assert "stopped early" in rooflight.load(found.id).warnings[0]


@pytest.mark.parametrize(
    ("build", "options", "message"),
    [
        (dense, {"batch": 8}, "batch is fixed at 4"),
        (synthetic_rows, {"batch": 8, "dims": {"batch": 2}}, "Give only one of them"),
        (dense, {"on": "gpu-box"}, "only on this machine"),
        (dense, {"interval_ms": 5}, "Leave out interval"),
        (dense, {"concurrency": 0}, "concurrency= must be from 1 to 1,024"),
        (dense, {"max_p99": 0}, "max_p99= must be above zero"),
        (dense, {"dtype": ["as-is", "int3"]}, "no dtype 'int3'"),
    ],
)
def test_what_cannot_be_done_is_explained(build, options, message):
    with pytest.raises(RooflightError, match=message):
        rooflight.throughput(build(), **ONE_CELL | options)
