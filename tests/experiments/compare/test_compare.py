import numpy as np
import pytest
from msgspec.structs import replace

import rooflight
from rooflight.analysis.analyse import analyse
from rooflight.experiments.compare.compare import compare_runs
from rooflight.experiments.compare.results import Cell, Sweep
from rooflight.experiments.compare.significance import between_turns
from rooflight.records.run import Accuracy, InputInfo
from rooflight.records.spec import RunSpec
from tests.graphs import model, node, value, weight
from tests.runs import kernel, structure, synthetic_run

GRAPH = structure("mm MatMul x w -> a", "bias Add a b -> c", "act Tanh c -> y")


def compared(*runs):
    return compare_runs([analyse(run) for run in runs])


def test_a_fused_kernel_lines_up_with_those_it_replaced():
    apart = [kernel(name, op, ms, source_nodes=(name,)) for name, op, ms in (("mm", "MatMul", 4), ("bias", "Add", 1))]
    fused = [
        kernel("fc", "Gemm", 3, source_nodes=("mm", "bias"), compute_dtype="bf16"),
        kernel("c", "Cast", added="cast"),
    ]
    comparison = compared(synthetic_run(apart, graph=GRAPH), synthetic_run(fused, graph=GRAPH))
    assert [(b.name, [s.time_ms for s in b.sides]) for b in comparison.blocks] == [
        ("MatMul", [5, 3]),
        ("Added: cast", [0, 1]),
    ]
    assert comparison.differences == ("MatMul computes in fp32 in A, and in bf16 in B.",)


def test_kernel_times_that_contradict_the_latencies_are_reported():
    runs = (synthetic_run([kernel("k", "Neg", ms)], (latency_ms,) * 8) for ms, latency_ms in ((10, 10), (8, 12)))
    [warning] = compared(*runs).warnings
    assert warning.code == "kernel-times-disagree"
    assert "by -20%, but its latency differs by +20%" in str(warning)


def test_a_fallback_and_different_conditions_are_reported():
    on = [[kernel("act", "Tanh", source_nodes=("act",), provider=provider)] for provider in ("cuda", "cpu")]
    graph, spec = structure("act Tanh x -> y"), RunSpec("synthetic.onnx", "cuda", threads=4)
    runs = (
        synthetic_run(on[0], provider="cuda", graph=graph),
        synthetic_run(on[1], provider="cuda", graph=graph, spec=spec),
    )
    comparison = compared(*runs)
    assert comparison.differences == ("Tanh runs on cuda in A, and on cpu in B.",)
    assert [str(each) for each in comparison.warnings] == ["The runs used different thread counts: A default; B 4."]


@pytest.mark.parametrize(("after_ms", "verdict"), [(12.5, "no clear difference"), (14, "slower"), (7, "faster")])
def test_saved_runs_must_differ_by_more_than_drift(after_ms, verdict):
    comparison = compared(synthetic_run(latencies_ms=(10.0,) * 50), synthetic_run(latencies_ms=(after_ms,) * 50))
    assert comparison.changes[0].verdict == verdict


@pytest.mark.parametrize(("slowdown", "verdict"), [(1, "no clear difference"), (1.25, "slower")])
def test_interleaving_cancels_drift_and_differences_between_processes(slowdown, verdict):
    rng = np.random.default_rng(0)

    def verdict_of_one():
        drift = rng.uniform(1, 2, (4, 6))
        sides = (drift * f * rng.normal(1, 0.03, (4, 1)) * rng.normal(1, 0.03, (4, 6)) for f in (1, slowdown))
        return between_turns(*(side.tolist() for side in sides)).verdict

    assert [verdict_of_one() for _ in range(100)].count(verdict) >= 95


def test_pareto_optimal_cells_are_chosen_for_each_input_size():
    def cell(name, latency_ms, error, size=1):
        run = synthetic_run(latencies_ms=(latency_ms,), accuracy=Accuracy(error))
        return Cell(RunSpec("synthetic.onnx", dims={"n": size}), name, analyse(run))

    cells = cell("exact", 10, 0), cell("quick", 5, 0.2), cell("beaten", 11, 0.1), cell("large", 99, 0.3, size=9)
    assert [each.name for each in Sweep((*cells, cell("unknown", 1, None))).front] == ["quick", "exact", "large"]


def products(count):
    nodes = [node("MatMul", f"t{i} w", f"t{i + 1}") for i in range(count)]
    return model(nodes, [value("t0", ["n", 128])], [value(f"t{count}")], [weight("w", 128, 128)])


def test_models_are_measured_now_and_interleaved():
    result = rooflight.compare(products(1), products(1), dtype=["fp32", "fp16"], threads=1, runs=2).to_dict()
    assert result["interleaved"]
    assert [run["name"] for run in result["runs"]] == ["A (fp32)", "B (fp16)"]
    assert result["changes"][0]["ratio"] > 0


def trace(times_ms, name, **fields):
    kernels = [kernel(f"k{index}", op, time_ms) for index, (op, time_ms) in enumerate(times_ms)]
    return synthetic_run(kernels, (), imported_from=name, **fields)


def test_traces_are_compared_by_their_kernel_times():
    comparison = compared(trace([("MatMul", 6), ("Add", 2)], "a.json"), trace([("MatMul", 2), ("Add", 2)], "b.json"))
    assert comparison.headline.startswith("B (b.json) against A (a.json): 2.00× faster in kernel time")
    assert (comparison.differences, comparison.warnings) == ((), ())


def test_a_trace_does_not_differ_from_itself_with_its_model():
    bare = kernel("fc", "Gemm", 3, inputs="x")
    joined = kernel("fc", "Gemm", 3, source_nodes=("mm", "bias"), compute_dtype="int8")
    inputs = (InputInfo("x", "float32", (4,), "given"),)
    comparison = compared(
        synthetic_run([bare], (), imported_from="a.json"),
        synthetic_run([joined], (), imported_from="a.json", graph=GRAPH, inputs=inputs),
    )
    assert [(block.name, block.delta_ms()) for block in comparison.blocks] == [("Gemm", 0)]
    assert (comparison.differences, comparison.warnings) == ((), ())


def test_traces_whose_times_cover_only_enqueueing_get_no_verdict():
    enqueued = synthetic_run([replace(kernel("k", "Add", 9), timing="host")], (), imported_from="gpu.json")
    assert "cannot be compared" in compared(trace([("Add", 1)], "a.json"), enqueued).headline


@pytest.mark.parametrize(("count", "each_ms", "codes"), [(6, 2, ["unchanged-kernels-differ"]), (12, 1, [])])
def test_a_difference_that_unchanged_kernels_share_is_flagged(count, each_ms, codes):
    comparison = compared(trace([("Add", 1)] * 6, "a.json"), trace([("Add", each_ms)] * count, "b.json"))
    assert (comparison.changes[0].verdict, [warning.code for warning in comparison.warnings]) == ("slower", codes)


def test_a_quantized_layer_lines_up_with_the_original_whatever_its_name():
    quantized = structure("mm_quant MatMulInteger x w -> a", "bias Add a b -> c")
    before = [kernel("mm", "MatMul", 8, source_nodes=("mm",)), kernel("bias", "Add", 3, source_nodes=("bias",))]
    after = [kernel("fused", "DynamicQuantizeMatMul", 2, source_nodes=("mm_quant", "bias"))]
    comparison = compared(synthetic_run(before, graph=GRAPH), synthetic_run(after, graph=quantized))
    assert [(b.name, [s.time_ms for s in b.sides]) for b in comparison.blocks] == [("MatMul", [11, 2])]
