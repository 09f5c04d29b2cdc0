"""Memory, measured in real workers on a synthetic model whose tensors have 64 MiB each."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from rooflight.backends.onnxruntime import profile as ort_profile
from rooflight.backends.onnxruntime.trace.events import parse_trace
from rooflight.backends.onnxruntime.trace.memory_events import read_arena
from rooflight.execution.control import Control
from rooflight.measure.prepare import open_context
from rooflight.measure.profile import record_run
from rooflight.records.memory import Arena
from rooflight.records.spec import RunSpec
from tests.graphs import const, model, node, saved, value

TENSOR_BYTES = 64 << 20
CPU = "CPUExecutionProvider"


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    """It has a tiny input, output and weights, so that only its activations take memory."""
    nodes = [
        node("Expand", "x shape", "wide"),
        node("Softmax", "wide", "scaled"),
        node("Sub", "wide scaled", "difference"),
        node("ReduceMax", "difference", "y"),
    ]
    proto = model(nodes, [value("x", [1, 4096])], [value("y")], [const("shape", [4096, 4096])])
    return str(saved(proto, tmp_path_factory.mktemp("memory")))


def record(spec):
    """Profiles without measuring ceilings."""
    with open_context(spec, Control()) as context:
        return record_run(context, check_outputs=False)[1]


def test_the_arena_is_read_without_the_weights():
    def event(name, in_use, peak, held, in_use_delta=0, held_delta=0, provider=CPU):
        figures = {"bytes_in_use": in_use, "in_use_peak": peak, "arena_held": held}
        figures |= {"in_use_delta": in_use_delta, "arena_held_delta": held_delta}
        args = {"provider": provider, **{f"mem_{key}": str(number) for key, number in figures.items()}}
        return {"cat": "Node", "name": f"{name}_kernel_time", "args": args}

    def arena(*events):
        return read_arena(parse_trace(json.dumps(events).encode()).inferences, CPU)

    end, first = {"name": "model_run"}, event("a", 1010, 1010, 2016, 10, 16)
    other = event("c", 9, 9, 9, provider="Other")
    grown = arena(first, event("b", 1030, 1050, 2064), other, end, event("a", 1040, 1050, 2128), end)
    assert grown == Arena(50, 64, 128, {"a": 10, "b": 30})
    peak_of_loading = arena(event("a", 1010, 1900, 2016, 10, 16), event("b", 1030, 1900, 2064), end)
    assert peak_of_loading.needed_bytes == 30
    assert arena({"cat": "Node", "name": "a_kernel_time", "args": {"provider": CPU}}, end) is None


@pytest.mark.parametrize("case", ["cpu", "cpu, too large to load twice", "openvino"])
def test_a_run_keeps_the_memory_of_a_plain_session(path, case, monkeypatch):
    if "too large" in case:
        monkeypatch.setattr(ort_profile, "_MAX_BYTES_TO_LOAD_TWICE", 0)
    run = record(RunSpec(path, case.split(",")[0], runs=1))
    memory = run.memory
    assert memory.untraced
    assert 20e6 < memory.after_load_bytes <= run.peak_memory_bytes
    assert run.peak_memory_bytes >= 0.99 * memory.after_first_run_bytes  # The system counts the two at other times.
    if "too large" in case:
        monkeypatch.setattr(ort_profile, "MeasureMemory", None)  # The second profile must not need it.
        assert record(RunSpec(path, runs=1)).peak_memory_bytes == run.peak_memory_bytes
    if case != "openvino":
        assert 2 * TENSOR_BYTES <= memory.after_first_run_bytes - memory.after_load_bytes < 4 * TENSOR_BYTES
    if memory.arena:
        assert 2 * TENSOR_BYTES <= memory.arena.needed_bytes < 4 * TENSOR_BYTES
        assert set(memory.arena.in_use_bytes) == {kernel.name for kernel in run.kernels}


def test_the_arena_stops_growing_without_the_memory_pattern(path, tmp_path):
    """This is the remedy that the memory-arena finding gives."""

    def arena(pattern):
        options = onnxruntime.SessionOptions()
        options.enable_mem_pattern, options.enable_profiling = pattern, True
        options.profile_file_prefix = str(tmp_path / str(pattern))
        session = onnxruntime.InferenceSession(path, options, providers=[CPU])
        for _ in range(2):
            session.run(None, {"x": np.ones((1, 4096), np.float32)})
        return read_arena(parse_trace(Path(session.end_profiling()).read_bytes()).inferences, CPU)

    if (default := arena(True)) is None:
        pytest.skip("This version of ONNX Runtime does not trace its arena.")
    assert default.held_bytes >= default.held_after_first_run_bytes + 2 * TENSOR_BYTES
    assert arena(False).held_bytes == default.held_after_first_run_bytes
