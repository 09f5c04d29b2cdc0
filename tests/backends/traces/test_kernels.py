"""On synthetic events, whose right answers can be worked out by hand."""

import json

import pytest

from rooflight.backends.onnxruntime.trace.events import parse_trace
from rooflight.backends.onnxruntime.trace.kernels import TracerOverhead, build_kernels, estimate_tracer_overhead
from rooflight.backends.openvino import counters as openvino
from rooflight.backends.openvino.layers import Layer, Reading
from rooflight.records.graph import Graph, Node, Value
from rooflight.records.kernel import Tensor


def event(name, op, ts, dur, inputs=(), outputs=(), index=0):
    shapes = {"input_type_shape": [{"float": s} for s in inputs], "output_type_shape": [{"float": s} for s in outputs]}
    args = {"op_name": op, "node_index": str(index), "provider": "CPUExecutionProvider", **shapes}
    return {"cat": "Node", "name": f"{name}_kernel_time", "ts": ts, "dur": dur, "args": args}


def inferences(*events, duration_us=1000):
    whole = [*events, {"cat": "Session", "name": "model_run", "ts": 0, "dur": duration_us}]
    return parse_trace(json.dumps(whole).encode()).inferences


def on_cpu(_):
    return "cpu", "kernel"


def test_a_loop_keeps_only_its_own_time_and_its_childrens_tracing():
    run = inferences(
        event("before", "Neg", 1, 5),
        event("leaf", "Neg", 21, 10),
        event("if", "If", 20, 15),
        event("leaf", "Neg", 41, 20),
        event("if", "If", 40, 25),
        event("loop", "Loop", 10, 100),
    )
    kernels = {k.name: k for k in build_kernels(run, on_cpu, tracer=TracerOverhead(0.002, 0.003))}
    assert {name: (k.samples_ms[0] * 1000, k.calls) for name, k in kernels.items()} == {
        "before": (5, 1),
        "leaf": (30, 2),
        "if": (10, 2),
        "loop": (60, 1),
    }
    assert kernels["loop"].tracer_ms == pytest.approx(0.002 + 2 * 0.003)


def test_the_tracers_cost_is_the_chains_traced_time_less_its_untraced_time():
    chain = inferences(*(event(f"n{i}", "Neg", 10 * i, 6) for i in range(10)), duration_us=100)
    cost = estimate_tracer_overhead(chain, untraced_ms=0.005)
    assert (cost.inside_ms, cost.outside_ms) == pytest.approx((0.0055, 0.004))


def test_a_prepacked_weight_and_an_omitted_input_keep_their_places():
    nodes = (Node("g", "Op", ("x", "w", "", "b"), ("y",)),)
    graph = Graph(nodes, values={"w": Value("float32", (8, 4), constant=True)})
    [kernel] = build_kernels(inferences(event("g", "Op", 1, 5, [[1, 8], [4]], [[1, 4]])), on_cpu, graph)
    assert kernel.inputs == (
        Tensor("x", "float32", (1, 8)),
        Tensor("w", "float32", (8, 4), constant=True),
        None,
        Tensor("b", "float32", (4,)),
    )


def test_namesakes_stay_apart():
    run = inferences(event("n", "Neg", 1, 5, index=0), event("n", "Neg", 10, 7, index=1))
    assert len({kernel.name for kernel in build_kernels(run, on_cpu)}) == 2


def test_openvinos_running_means_lose_their_warm_up():
    layer = Layer("a", "1", "Eltwise", "jit", "bf16", order=1, originals="a", inputs=[], outputs=[("bf16", [4])])
    times_us = [900, 100, 20, 20, 30, 30, 30, 30]
    readings = [Reading(n, {"a": sum(times_us[:n]) / n}) for n in (2, 4, 8)]
    [kernel] = openvino.build_kernels([layer], readings, "openvino")
    assert kernel.samples_ms == pytest.approx((0.02, 0.03))
    assert (kernel.compute_dtype, kernel.outputs[0].nbytes) == ("bf16", 8)


def test_an_openvino_output_behind_a_view_is_written_by_the_layer_before_it():
    def layer(name, kind, source=None):
        inputs = [(source, 0)] if source else []
        return Layer(name, name, kind, "unknown", "f32", order=0, originals="", inputs=inputs, outputs=[("f32", [4])])

    layers = [layer("x", "Input"), layer("a", "Eltwise", "x"), layer("view", "Reshape", "a")]
    layers += [layer("b", "Eltwise", "view"), layer("y/sink_port_0", "Output", "view")]
    first, second = openvino.build_kernels(layers, [Reading(2, {"a": 1, "b": 1})], "openvino")
    assert first.outputs[0].name == second.inputs[0].name == "y"
