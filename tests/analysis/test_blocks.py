"""Patterns, roll-ups and the truth about a dtype."""

import pytest
from msgspec.structs import replace

from rooflight.analysis.costs.context import Context
from rooflight.analysis.groups import group_by, module_tree
from rooflight.analysis.pattern_members import pattern_of_each
from rooflight.analysis.patterns.match import Match
from rooflight.records.graph import Graph, Node
from rooflight.records.run import Conversion, RotaryProbe
from tests.analysis.costs.kernels import op, t, w
from tests.analysis.machine import MB, analysed
from tests.analysis.rotary import decomposed_rotary
from tests.runs import structure, synthetic_run


@pytest.mark.parametrize(("tokens", "time_ms", "bound"), [(1, 0.004, "overhead"), (4096, 0.125, "bandwidth")])
def test_a_decomposed_pattern_is_one_block(tokens, time_ms, bound):
    kernels, graph = decomposed_rotary(tokens)
    kernels = [replace(kernel, samples_ms=(time_ms,)) for kernel in kernels]
    analysis = analysed(*kernels, graph=graph)
    (pattern,) = analysis.patterns
    data, table = 4 * 8 * tokens * 64, 4 * tokens * 64
    assert (pattern.kind, pattern.form, pattern.total.verdict.bound) == ("rotary_embedding", "decomposed", bound)
    assert (pattern.total.time_ms, pattern.total.share) == pytest.approx((7 * time_ms, 1))
    assert (pattern.total.bytes, pattern.fused_bytes) == (12 * data + 2 * table, 2 * data + 2 * table)
    assert [group.name for group in group_by(analysis, "pattern")] == ["Rotary embedding (unfused)"]


def test_fused_bytes_survive_renamed_tensors():
    kernels, graph = decomposed_rotary(4, suffix=":0")
    assert analysed(*kernels, graph=graph).patterns[0].fused_bytes == 2 * 8192 + 2 * 1024


@pytest.mark.parametrize(
    ("sources", "belongs"),
    [("a b", True), ("a b c", True), ("a c d", False), ("a t", True), ("m a b", False), ("c", False)],
)
def test_a_straddling_kernel_goes_where_most_of_its_work_is(sources, belongs):
    ops = {"m": "MatMul", "t": "Transpose"}
    graph = structure(*(f"{name} {ops.get(name, 'Mul')} x -> {name}_out" for name in "abcdmt"))
    match = Match("rms_norm", "decomposed", ("a", "b"))
    kernel = op("Fused", [], [], source_nodes=tuple(sources.split()))
    assert pattern_of_each([kernel], [match], Context(synthetic_run(graph=graph))) == [match if belongs else None]


@pytest.mark.parametrize(("probes", "time_ms"), [((), None), ((RotaryProbe(("g",), (5, 9, 6), (4, 7, 5.5)),), 1)])
def test_rotary_inside_attention_is_an_estimate_that_adds_no_time(probes, time_ms):
    node = Node("g", "GroupQueryAttention", ("x",), ("y",), "com.microsoft", {"do_rotary": 1})
    inputs = [t(1, 4, 960), None, None, None, None, None, None, w(99, 32), w(99, 32)]
    kernel = op(node.op, inputs, [t(1, 4, 576), t(1, 3, 4, 64), t(1, 3, 4, 64)], 10, source_nodes=("g",))
    analysis = analysed(kernel, graph=Graph((node,)), rotary_probes=probes)
    (rotary,) = (pattern for pattern in analysis.patterns if pattern.kind == "rotary_embedding")
    assert (rotary.estimate, rotary.total.time_ms, analysis.kernel_ms) == (True, time_ms, 10)
    assert rotary.total.bytes == 4 * (2 * 4 * 12 * 64 + 4 * 64)
    assert (rotary.total.verdict.bound == "unknown") == (time_ms is None)


def test_modules_fold_repeated_layers_and_take_in_added_kernels():
    paths = ["/net/layers.0/mlp/Relu", "/net/layers.11/mlp/Relu", "/net/conv_1/Relu", "bare"]
    kernels = [op("Relu", [t(4)], [t(4)], 2**i, name=path, source_nodes=(path,)) for i, path in enumerate(paths)]
    cast = op("Cast", [t(4)], kernels[2].inputs, 16, added="cast")
    analysis = analysed(cast, *kernels)
    times = {group.name: group.time_ms for group in group_by(analysis, "module")}
    assert times == {"/net/conv_1": 20, "(no module)": 8, "/net/layers.*/mlp": 3}
    tree = {branch.total.name: (branch.parent, branch.total.time_ms) for branch in module_tree(analysis)}
    assert (tree["/net"], tree["/net/layers.*"]) == (("", 23), ("/net", 3))


@pytest.mark.parametrize(("mystery_ms", "bound"), [(0.1, "bandwidth"), (5, "unknown")])
def test_a_block_is_unknown_when_more_than_a_sliver_of_it_is(mystery_ms, bound):
    known = op("Relu", [t(100 * MB)], [t(100 * MB)], 40, name="/m/a")
    (group,) = group_by(analysed(known, op("Mystery", [], [], mystery_ms, name="/m/b")), "module")
    assert (group.verdict.bound, group.bytes) == (bound, 200e6 if bound == "bandwidth" else None)


def test_host_times_give_a_block_no_rate():
    (group,) = group_by(analysed(*(op("Relu", [t(4)], [t(4)], name=name, timing="host") for name in "ab")), "op")
    assert (group.time_ms, group.bytes, group.gbps, group.verdict.bound) == (2, 64, None, "unknown")


def product(kind="MatMul", weight="float32", **fields):
    return op(kind, [t(64, 64), w(64, 64, dtype=weight)], [t(64, 64)], 3, **fields)


@pytest.mark.parametrize(
    ("kernels", "conversion", "words"),
    [
        (
            [op("Cast", [t(9, dtype="float16")], [t(9)], 1), product()],
            Conversion("fp16", converted_nodes=1),
            ["fp16 is no faster", "100% of the arithmetic runs in fp32", "(25% of kernel time) goes to 1 Cast."],
        ),
        ([product("DynamicQuantizeMatMul", "int8")], Conversion("int8-dynamic", converted_nodes=1), ["is real"]),
        ([product("MatMulNBits", "uint8")], Conversion("int4", converted_nodes=1), ["shrinks only the weights"]),
        ([product("MatMulNBits", "uint8", attributes={"accuracy_level": 4})], Conversion(), ["quantized as they come"]),
        ([product()], Conversion("int4", label="no MatMul has a weight"), ["changed nothing (no MatMul"]),
    ],
)
def test_the_dtype_truth(kernels, conversion, words):
    truth = analysed(*kernels, conversion=conversion).dtype_truth
    assert all(each in truth for each in words), truth


def test_plain_fp32_has_nothing_to_tell():
    assert analysed(product()).dtype_truth is None
