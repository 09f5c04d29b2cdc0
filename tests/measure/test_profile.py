"""Real workers and real runtimes. Counts and shapes are asserted, and never times."""

import re
from types import SimpleNamespace

import numpy as np
import pytest
from onnx import TensorProto, helper

import rooflight
from rooflight.backends.onnxruntime import profile as ort_profile
from rooflight.backends.onnxruntime.tracing import Tracing
from rooflight.execution.control import Control
from rooflight.execution.worker import timing
from rooflight.execution.worker.session import SessionSpec
from rooflight.execution.worker.target import Target
from rooflight.execution.worker.task import Job
from rooflight.experiments.profile import measure
from rooflight.records.spec import RunSpec
from tests.graphs import const, dense, loop, model, node, saved, value, weight

PROVIDERS = ["cpu", "openvino"]


def report(source, *arguments, **options):
    return rooflight.profile(source, *arguments, **{"runs": 3, **options}).to_dict()


@pytest.mark.parametrize("dtype", ["fp32", "fp16"])
@pytest.mark.parametrize("provider", PROVIDERS)
def test_minilm_does_the_work_of_its_matrix_products(minilm, provider, dtype):
    tokens, width, inner, layers = 128, 384, 1536, 6
    products = 2 * layers * tokens * (4 * width * width + 2 * width * inner + 2 * tokens * width)
    result = report(minilm, provider, dtype, dims={"batch_size": 1, "sequence_length": tokens})
    kernels = result["kernels"]
    assert result["provider"]["used"] == provider
    assert products <= sum(k["flops"] or 0 for k in kernels) <= 1.05 * products
    assert sum(k["time_ms"] for k in kernels if k["bytes"] is not None) >= 0.95 * sum(k["time_ms"] for k in kernels)
    assert result["traced_share"] >= 0.95


def test_the_fused_rotary_sample_moves_its_queries_twice():
    [kernel] = report("sample:rope-fused")["kernels"]
    assert kernel["pattern"] == "rotary_embedding"
    assert kernel["bytes"] == pytest.approx(2 * 2048 * 32 * 128 * 4, rel=0.02)
    assert kernel["gbps"] == pytest.approx(kernel["bytes"] / kernel["time_ms"] / 1e6)


@pytest.mark.parametrize("name", ["rope-fused", "llama-gqa"])
def test_openvino_runs_the_samples_with_onnx_runtimes_own_ops(name):
    kernels = report(f"sample:{name}", "openvino", dims={"sequence_length": 8})["kernels"]
    assert "rotary_embedding" in [kernel["pattern"] for kernel in kernels]


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_prepacked_weight_counts_and_a_table_counts_its_rows(provider):
    nodes = [node("Gather", "table ids", "row"), node("MatMul", "row w", "y")]
    weights = [weight("table", 5000, 256), weight("w", 256, 512)]
    kernels = report(model(nodes, [value("ids", [1], TensorProto.INT32)], [value("y")], weights), provider)["kernels"]
    moved = {k["source_nodes"][0]: k["bytes"] for k in kernels if k["source_nodes"]}
    assert moved["MatMul_y"] == 4 * (256 + 256 * 512 + 512)
    assert moved["Gather_row"] == pytest.approx(2 * 4 * 256, abs=8)


@pytest.mark.parametrize("provider", PROVIDERS)
def test_fused_convolutions_name_every_node(provider):
    nodes = [
        node("Conv", "x w1", "a", pads=[1] * 4),
        node("Relu", "a", "b"),
        node("Conv", "b w2", "c", pads=[1] * 4),
        node("Add", "c b", "d"),
        node("Relu", "d", "e"),
        node("Conv", "e w3", "y"),
    ]
    weights = [weight(name, 32, 32, 3, 3) for name in ("w1", "w2", "w3")]
    kernels = report(model(nodes, [value("x", [1, 32, 16, 16])], [value("y")], weights), provider)["kernels"]
    assert all(k["source_nodes"] or k["added"] for k in kernels)
    assert [name for k in kernels for name in k["source_nodes"]] == [each.name for each in nodes]


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_functions_kernels_name_its_caller(provider):
    opsets = [helper.make_opsetid("", 17)]
    function = helper.make_function("local", "F", ["a"], ["b"], [node("Softmax", "a", "b", "inner")], opsets)
    nodes = [node("F", "x", "y", "caller", domain="local")]
    proto = model(nodes, [value("x", [4, 8])], [value("y")], domains={"local": 1}, functions=[function])
    assert [k["source_nodes"] for k in report(proto, provider)["kernels"]] == [["caller/inner"]]


def test_a_loops_body_counts_every_trip():
    [matmul] = [k for k in report(loop(50))["kernels"] if k["op"] == "MatMul"]
    assert (matmul["calls"], matmul["flops"], matmul["source_nodes"]) == (50, 50 * 2 * 4 * 32 * 32, ["MatMul_h"])


def test_a_long_loop_is_traced_for_fewer_runs_and_timed_for_all(tmp_path):
    run = measure(RunSpec(str(saved(loop(8000), tmp_path)), runs=30), Control())
    assert len(run.latencies_ms) == 30
    assert {k.calls for k in run.kernels if k.op == "MatMul"} == {8000}
    assert len(run.kernels[0].samples_ms) < 10


def test_traced_runs_are_spread_among_the_timed_ones_and_the_first_of_each_turn_is_dropped(tmp_path, monkeypatch):
    order = []
    traced, untraced = (SimpleNamespace(run=lambda mark=mark: order.append(mark)) for mark in "Tu")
    chain = ort_profile._write_calibration_chain(tmp_path)
    session = SessionSpec(Target(), tmp_path, tmp_path)
    task = SimpleNamespace(runs=16, nodes=1, event_budget=1000, chain=chain, session=session)
    tracing = Tracing(Job(tmp_path), task)
    monkeypatch.setattr(timing.time, "perf_counter", lambda: len(order) / 8)
    monkeypatch.setattr(timing, "let_threads_rest", lambda: None)
    assert len(tracing.trace_interleaved(traced, untraced, run_s=1 / 8).latencies_ms) == 16
    turns = re.findall("T+", "".join(order))
    assert len(turns) >= 4
    counts = [index > 0 for turn in turns for index in range(len(turn))]
    assert [counts[index] for index in tracing.counted()] == [True] * 16 == [True] * sum(counts)


def test_a_shared_cache_is_not_rewritten():
    def attention_bytes(**options):
        kernels = report("sample:llama-gqa", phase="decode", tokens=1024, **options)["kernels"]
        return sum(k["bytes"] for k in kernels if k["op"] == "GroupQueryAttention")

    assert attention_bytes(share_kv=True) == pytest.approx(attention_bytes() / 2, rel=0.05)


def test_inputs_that_never_work_are_named():
    nodes = [node("Reshape", "odd shape", "a"), node("Neg", "fine", "b")]
    proto = model(nodes, [value("odd", ["n"]), value("fine", [2])], [value("a"), value("b")], [const("shape", [7, 11])])
    with pytest.raises(rooflight.RooflightError, match=r"lead there: 'odd' 5 [^;]*inputs="):
        report(proto, inputs={"odd": np.zeros(5, np.float32)})


def test_the_users_ceilings_replace_ours():
    ceilings = report(dense(), dram_gbps=900, gflops=19500)["ceilings"]
    assert (ceilings["dram_gbps"], ceilings["gflops"]) == (900, 19500)


def test_ceilings_are_measured_once(tmp_path, monkeypatch):
    monkeypatch.setattr("rooflight.measure.ceilings.cached.is_idle_again", lambda _: False)
    monkeypatch.setattr("rooflight.experiments.profile.above_peak", lambda _: [])
    spec = RunSpec(str(saved(dense(), tmp_path)), runs=1)
    first = measure(spec, Control()).ceilings
    assert measure(spec, Control()).ceilings == first
    assert [level.gbps for level in first.levels] == sorted((level.gbps for level in first.levels), reverse=True)


@pytest.mark.parametrize(
    ("times_s", "runs", "expected"),
    [([0.1], 7, 7), ([0.1], None, 10), ([0.05, 0.15], None, 31), ([9.0], None, 3), ([1e-6], None, 2000)],
)
def test_runs_go_on_until_the_median_is_tight_or_the_budget_is_spent(monkeypatch, times_s, runs, expected):
    calls = []
    monkeypatch.setattr(timing.time, "perf_counter", lambda: round(sum(calls), 9))
    measured = timing.latencies_ms(lambda: calls.append(times_s[len(calls) % len(times_s)]), runs, lambda _: None)
    assert len(measured) == expected
