"""The longest sequence that a model takes is read from its graph."""

import pytest
from onnx import TensorProto

from rooflight.models.file import open_model
from rooflight.models.inputs.length_limit import explain_too_long
from rooflight.models.inputs.plan import plan_inputs
from rooflight.records.spec import RunSpec
from tests.graphs import const, model, node, saved, value, weight

BY_GATHER = [node("Shape", "ids", "shape"), node("Gather", "shape one", "length")]
BY_SLICE = [node("Shape", "ids", "shape"), node("Slice", "shape one two", "length")]
BY_ATTRIBUTES = [node("Shape", "ids", "length", start=1, end=2)]
SLICED = [node("Slice", "table zero length zero", "y")]
COUNTED = [node("Squeeze", "length", "end"), node("Range", "start end step", "positions")]
GATHERED = [*COUNTED, node("Gather", "table positions", "y")]
SKIPPING_TWO_ROWS = [*COUNTED, node("Add", "positions two", "shifted"), node("Gather", "table shifted", "y")]


def too_long(source, **request):
    opened = open_model(source)
    found = explain_too_long(opened.graph, next(plan_inputs(opened, RunSpec(str(source), **request))))
    return found and (found.parameters["length"], found.parameters["limit"])


@pytest.mark.parametrize("length", [BY_GATHER, BY_SLICE, BY_ATTRIBUTES])
@pytest.mark.parametrize(("lookup", "limit"), [(SLICED, 50), (GATHERED, 50), (SKIPPING_TWO_ROWS, 48)])
def test_the_limit_is_the_number_of_positions_in_the_table(tmp_path, length, lookup, limit):
    weights = [const("zero", [0]), const("one", [1]), const("two", [2]), const("start", 0), const("step", 1)]
    ids = value("ids", ["batch", "tokens"], TensorProto.INT64)
    path = saved(model([*length, *lookup], [ids], [value("y")], [*weights, weight("table", 50, 4)]), tmp_path)
    assert too_long(path, dims={"batch": 60, "tokens": limit}) is None
    assert too_long(path, dims={"tokens": limit + 1}) == (limit + 1, limit)


def test_a_decoders_limit_counts_its_cached_tokens():
    assert too_long("sample:llama-gqa", phase="decode", tokens=8191) is None
    assert too_long("sample:llama-gqa", phase="decode", tokens=8192) == (8193, 8192)


def test_minilm_takes_512(minilm):
    assert too_long(minilm, dims={"sequence_length": 600}) == (600, 512)
