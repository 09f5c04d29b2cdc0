"""Every rule, against ONNX's own node test cases and against operands that make no sense."""

import warnings

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx.backend.test.case import node as node_cases

from rooflight.analysis.costs.context import Context
from rooflight.analysis.costs.families.attention import visible_pairs
from rooflight.analysis.costs.rule import RULES, Call, UnknownCostError
from rooflight.analysis.costs.rules import cost_of, rule_for
from rooflight.models.describe import describe, small_data
from rooflight.records.kernel import Kernel, Tensor
from tests.runs import synthetic_run

# Training, decoding and tree walks do an amount of work that shapes don't tell.
NO_FLOPS = {"Adagrad", "Adam", "Momentum", "ImageDecoder", "TreeEnsemble"}


def tensor(name, data):
    if isinstance(data, onnx.TensorProto):
        data = onnx.numpy_helper.to_array(data)
    if not isinstance(data, np.ndarray | np.generic):  # a sequence or an optional
        return Tensor(name)
    dtype = "string" if data.dtype.kind in "OUS" else data.dtype.name
    return Tensor(name, dtype, data.shape, data=small_data(np.asarray(data)))


@pytest.fixture(scope="module")
def onnx_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = node_cases.collect_testcases(None)
    found = []
    for case in cases:
        graph = describe(case.model)
        if len(case.model.graph.node) == 1 and graph.nodes:
            node, (inputs, outputs) = graph.nodes[-1], case.data_sets[0]
            data = dict(zip((*graph.inputs, *graph.outputs), (*inputs, *outputs), strict=True))
            ins, outs = (
                tuple(tensor(n, data[n]) if n else None for n in names) for names in (node.inputs, node.outputs)
            )
            kernel = Kernel(case.name, node.op, "cpu", "kernel", (), node.domain, node.attributes, ins, outs)
            found.append((kernel, Context(synthetic_run(graph=graph))))
    return found


def test_no_rule_raises_on_onnx_cases(onnx_cases):
    """Rules are called directly, since `cost_of` would hide a slip as an unknown cost."""
    assert len(onnx_cases) > 1000
    slips = []
    for kernel, context in onnx_cases:
        try:
            (rule_for(kernel) or (lambda _: None))(Call(kernel, context))
        except Exception as error:
            slips.append((kernel.name, error))
    assert slips == []


def test_onnx_cases_have_costs_within_their_operands(onnx_cases):
    assert {kernel.op for kernel, context in onnx_cases if cost_of(kernel, context).flops is None} <= NO_FLOPS
    for kernel, context in onnx_cases:
        cost = cost_of(kernel, context)
        assert cost.how_bytes and cost.how_flops
        for operand, moved in zip((*kernel.inputs, *kernel.outputs), cost.traffic, strict=False):
            if operand and operand.nbytes is not None:
                assert 0 <= moved <= operand.nbytes, kernel.name


@given(st.integers(0, 9), st.integers(0, 9), st.integers(-1, 12))
def test_causal_pairs_match_a_count(queries, cached, window):
    rows = [range(cached + query + 1) for query in range(queries)]
    expected = sum(len(row[-window:] if window > 0 else row) for row in rows)
    assert visible_pairs(queries, cached + queries, True, window) == expected


odd_tensors = st.none() | st.builds(
    Tensor,
    st.sampled_from(["", "a", "b", "c"]),
    st.sampled_from([None, "float32", "float16", "int4", "string", "nonsense"]),
    st.none() | st.lists(st.sampled_from([0, 1, 2, 16, -1, 10**18]), max_size=5).map(tuple),
    st.booleans(),
    st.sampled_from([None, (), (3,), (-2.5,)]),
)
odd_attributes = st.dictionaries(
    st.sampled_from(["kernel_shape", "strides", "equation", "num_heads", "mode", "size", "k", "axis", "bits"]),
    st.sampled_from([None, 0, -1, 2, 1.5, "inf", "ij,j", [], [2, 2], ["a"], [[1]]]),
)


@settings(max_examples=60)
@given(st.lists(odd_tensors, max_size=9), st.lists(odd_tensors, max_size=3), odd_attributes, st.booleans())
def test_nonsense_gives_an_unknown_or_a_sane_cost(inputs, outputs, attributes, complete):
    for domain, op in RULES:
        cost = cost_of(
            Kernel("k", op, "cpu", "kernel", (), domain, attributes, tuple(inputs), tuple(outputs), complete)
        )
        assert (len(cost.reads), len(cost.writes)) == (len(inputs), len(outputs))
        assert all(figure is None or figure >= 0 for figure in (*cost.traffic, cost.flops))


def test_a_missing_shape_is_named():
    with pytest.raises(UnknownCostError, match="output 0"):
        RULES["", "Relu"](Call(Kernel("k", "Relu", "cpu", "kernel", ()), Context()))
