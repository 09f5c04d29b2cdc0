"""Paced calls, states and sizes on the real runtimes. The models are synthetic."""

import numpy as np
import pytest
from onnx import TensorProto

from rooflight.errors import RooflightError
from rooflight.execution.control import Control
from rooflight.execution.worker.calls import Caller
from rooflight.execution.worker.session import first_run, open_session
from rooflight.execution.worker.values import load_values
from rooflight.measure import pacing
from rooflight.measure import profile as measuring
from rooflight.measure.checks import check_spec
from rooflight.measure.prepare import find_inputs, open_context
from rooflight.models.inputs.folders import samples_by_size
from rooflight.records.spec import RunSpec
from tests.graphs import const, model, node, saved, value, weight

PROVIDERS = ("cpu", "openvino")


@pytest.fixture(scope="module")
def smoother(tmp_path_factory):
    """next = 0.5 * state + mean(x @ w), over any number of rows."""
    nodes = [
        node("MatMul", "x w", "y"),
        node("ReduceMean", "y", "new", axes=[0]),
        node("Mul", "state half", "kept"),
        node("Add", "kept new", "next"),
    ]
    inputs, outputs = (
        [value("x", ["rows", 8]), value("state", [1, 8])],
        [value("y", ["rows", 8]), value("next", [1, 8])],
    )
    weights = [weight("w", 8, 8), const("half", 0.5, np.float32)]
    return str(saved(model(nodes, inputs, outputs, weights), tmp_path_factory.mktemp("smoother")))


@pytest.fixture(autouse=True)
def no_compile_cache(monkeypatch):
    monkeypatch.setattr(measuring, "with_cached_start", lambda prepared, context, observation: observation)


def record(spec):
    """Profiles without measuring ceilings."""
    with open_context(spec, Control()) as context:
        return measuring.record_run(context, check_outputs=False)[1]


def write_samples(folder, *rows):
    for index, count in enumerate(rows):
        np.savez(folder / f"{index}.npz", x=np.ones((count, 8), np.float32))
    return (str(folder),)


@pytest.mark.parametrize("provider", PROVIDERS)
@pytest.mark.parametrize("interval_ms", [None, 1])
def test_the_state_follows_the_recurrence(smoother, provider, interval_ms):
    with open_context(RunSpec(smoother, provider, interval_ms=interval_ms), Control()) as context:
        spec = context.session_for(find_inputs(context, lambda _: None)[0])
        feeds, session = load_values(spec.feeds), open_session(spec.target, spec.model)
        first_run(session, spec)
        Caller(session, spec).repeat(2, 0)
    new = (feeds["x"] @ np.frombuffer(weight("w", 8, 8).raw_data, np.float32).reshape(8, 8)).mean(0)
    assert session.outputs()["next"] == pytest.approx(feeds["state"] / 8 + 1.75 * new, abs=1e-5)


@pytest.mark.parametrize(
    ("provider", "settings"),
    [("cpu", ["no spinning", "spinning only during calls", "1 thread"]), ("openvino", ["1 thread"])],
)
def test_a_paced_profile_of_samples_of_several_sizes(smoother, provider, settings, tmp_path, monkeypatch):
    monkeypatch.setattr(pacing, "_MIN_IDLE_CORES", 0)
    inputs = write_samples(tmp_path, 2, 4, 4, 16)
    run = record(RunSpec(smoother, provider, inputs=inputs, threads=2, interval_ms=0.5, runs=5))
    assert len(run.latencies_ms) == 5 and run.cpu_cores > 0 and run.states == {"state": "next"}
    assert run.pacing.back_to_back_ms and run.pacing.back_to_back_kernels.keys() == {each.name for each in run.kernels}
    assert [trial.name for trial in run.pacing.trials] == ["as it ran", *settings]
    sizes = [(size.shapes, size.samples) for size in run.sizes.timed]
    assert sizes == [({"x": (4, 8)}, 2), ({"x": (2, 8)}, 1), ({"x": (16, 8)}, 1)]


def test_a_size_that_does_not_run_leaves_the_profile_with_a_warning(tmp_path):
    nodes = [node("Reshape", "x shape", "y")]
    proto = model(nodes, [value("x", ["rows", 8])], [value("y", [32], TensorProto.FLOAT)], [const("shape", [32])])
    (samples := tmp_path / "samples").mkdir()
    run = record(RunSpec(str(saved(proto, tmp_path)), inputs=write_samples(samples, 2, 4, 5), runs=2))
    assert run.sizes is None and "sizes-not-timed" in [warning.code for warning in run.warnings]
    assert run.cpu_cores > 0 and run.pacing is None and run.states == {}


def test_samples_are_grouped_by_their_shapes(tmp_path):
    assert len(samples_by_size(write_samples(tmp_path, 3, 3, 3))) == 1
    (tmp_path / "damaged.npz").write_bytes(b"PK")
    assert [len(group) for group in samples_by_size(write_samples(tmp_path, 3, 3, 3, 9))] == [3, 1, 1]


def test_pauses_that_cannot_fit_in_the_time_limit_are_refused_at_once():
    check_spec(RunSpec("model.onnx", interval_ms=1000, runs=500))
    with pytest.raises(RooflightError, match="Lower interval_ms=") as raised:
        check_spec(RunSpec("model.onnx", interval_ms=1000, runs=600))
    assert raised.value.code == "interval-too-long"
