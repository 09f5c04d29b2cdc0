"""What holds for any run."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rooflight.analysis.advice.rules import advise
from rooflight.analysis.analyse import analyse
from rooflight.analysis.costs.rule import RULES
from rooflight.analysis.groups import group_by, module_tree
from rooflight.analysis.headline import describe
from rooflight.analysis.memory import live_activations
from rooflight.records.ceilings import Ceilings, MemoryLevel
from rooflight.records.graph import Graph, Node, Value
from rooflight.records.kernel import Kernel
from rooflight.records.run import Conversion, Environment, RotaryProbe
from rooflight.records.spec import RunSpec
from tests.analysis.costs.kernels import op, t, w
from tests.analysis.costs.test_sweep import odd_attributes, odd_tensors
from tests.analysis.machine import CEILINGS, analysed
from tests.runs import synthetic_run

steps = st.lists(st.tuples(st.sampled_from(["MatMul", "Add", "Relu", "Transpose", "Reshape"]), st.integers(1, 3000)))


def chain(steps, dtype="float32"):
    """Kernels that each take the last one's result, and the elements moved and FLOPs done, counted on the way."""
    kernels, elements, flops, rows, columns = [], 0, 0, 8, 16
    for i, (kind, size) in enumerate(steps):
        inputs, before = [t(rows, columns, name=f"h{i}", dtype=dtype)], rows * columns
        if kind == "MatMul":
            inputs.append(w(columns, size, dtype=dtype))
            elements, flops, columns = elements + before + columns * size + rows * size, flops + 2 * before * size, size
        elif kind == "Add":
            inputs.append(w(columns, dtype=dtype))
            elements, flops = elements + 2 * before + columns, flops + before
        elif kind == "Relu":
            elements, flops = elements + 2 * before, flops + before
        else:
            elements, rows, columns = elements + 2 * before * (kind == "Transpose"), columns, rows
        result = t(rows, columns, name=f"h{i + 1}", dtype=dtype)
        kernels.append(op(kind, inputs, [result], size / 100, name=f"/m/layers.{i}/{kind}"))
    return kernels, elements, flops


@given(steps.filter(bool))
def test_random_graphs_cost_the_same_however_they_are_rolled_up(steps):
    kernels, elements, flops = chain(steps)
    analysis = analysed(*kernels)
    for grouping in ("kernel", "op", "pattern", "module"):
        groups = group_by(analysis, grouping)
        assert (sum(g.bytes for g in groups), sum(g.flops for g in groups)) == (4 * elements, flops)
        assert sum(group.share for group in groups) == pytest.approx(1)
    assert sum(result.bytes for result in analysed(*chain(steps, "float16")[0]).kernels) == 2 * elements
    for result in analysis.kernels:
        assert result.bytes / 200e6 * 0.999 <= result.verdict.limits.bandwidth_ms <= result.bytes / 10e6 * 1.001


names = st.sampled_from(["", "a", "b", "c", "/m/1/a"])
figures = st.sampled_from([0.0, 1.0, 0.25, -1.0, 1e-320, 1e308, 40.0])
ops = st.sampled_from(["MatMul", "GroupQueryAttention", "Cast", "Reshape", "RoPE", "Shape", "Gather", "MemcpyToHost"])
ops |= st.sampled_from(sorted(op for _, op in RULES))


def some(items, most=3):
    return st.lists(items, max_size=most).map(tuple)


odd_kernels = st.builds(
    Kernel,
    names,
    ops,
    st.sampled_from(["cpu", "directml"]),
    st.sampled_from(["kernel", "kernel", "isolated", "partition", "host"]),
    some(figures),
    domain=st.sampled_from(["", "openvino"]),
    attributes=odd_attributes,
    inputs=some(odd_tensors | st.just(t(1, 2, 16, 16)), 5),
    outputs=some(odd_tensors | st.just(t(1, 2, 16, 16))),
    source_nodes=some(names),
    added=st.sampled_from([None, "cast"]),
    calls=st.just(1.0) | figures,
    tracer_ms=st.just(0.0) | figures,
    partition=st.none() | names,
)
odd_nodes = st.builds(Node, names, ops, some(names), some(names), attributes=odd_attributes | st.just({"do_rotary": 1}))
odd_values = st.builds(
    Value, st.just("float32"), st.none() | some(st.sampled_from([None, "n", -1, 4])), constant=st.booleans()
)
odd_levels = st.builds(MemoryLevel, st.sampled_from(["L1", "DRAM"]), figures, st.sampled_from([None, -1, 0, 64]))
odd_runs = st.builds(
    synthetic_run,
    some(odd_kernels, 5),
    some(figures, 7),
    st.sampled_from(["cpu", "directml"]),
    spec=st.builds(RunSpec, names, share_kv=st.booleans(), threads=st.sampled_from([None, -1, 0, 1, 64])),
    environment=st.builds(Environment, cores=st.sampled_from([None, 0, 4])),
    graph=st.builds(Graph, some(odd_nodes, 4), some(names), some(names), st.dictionaries(names, odd_values)),
    ceilings=st.just(CEILINGS)
    | st.builds(Ceilings, some(odd_levels), st.dictionaries(st.just("fp32"), figures), figures),
    conversion=st.builds(Conversion, st.sampled_from(["as-is", "fp16", "?"]), converted_nodes=st.integers(0, 1)),
    rotary_probes=some(st.builds(RotaryProbe, some(names), some(figures), some(figures)), 1),
)


@settings(max_examples=300)
@given(odd_runs)
def test_any_run_can_be_read(run):
    analysis = analyse(run)
    assert analysis.headline and math.isfinite(analysis.kernel_ms)
    assert len(live_activations(analysis)) in (0, len(run.kernels))
    groups = [*group_by(analysis, "pattern"), *(branch.total for branch in module_tree(analysis))]
    for group in (*groups, *(pattern.total for pattern in analysis.patterns)):
        assert describe(group)
        assert all(math.isfinite(figure or 0) for figure in (group.time_ms, group.gbps, group.verdict.efficiency))
    assert all(0 <= finding.weight <= 1.001 for finding in advise(analysis))
