"""The replay itself. The CPU provider stands in for a device, as the mechanism is the same."""

from dataclasses import replace

import pytest
from onnx import TensorProto

from rooflight.execution.control import Control
from rooflight.measure.device import list_ops
from rooflight.measure.prepare import open_context, prepare
from rooflight.measure.replay.isolated import replay, signature
from rooflight.records.spec import RunSpec
from tests.graphs import const, graph, model, node, saved, value, weight

# Takes the worker down, or fails, when it is asked to load one of these ops.
FAULTS = """
import os, pathlib, onnxruntime

load = onnxruntime.InferenceSession

def faulty(source, *arguments, **options):
    content = source if isinstance(source, bytes) else pathlib.Path(source).read_bytes()
    if b"Sigmoid" in content:
        os._exit(3)
    if b"Softplus" in content:
        raise RuntimeError("the shader was rejected")
    return load(source, *arguments, **options)

onnxruntime.InferenceSession = faulty
"""


def synthetic():
    body = graph(
        [
            node("Identity", "go", "again"),
            node("Gather", "s i", "row", "inner_gather"),
            node("Sin", "s", "next", "inner"),
        ],
        [value("i", [], TensorProto.INT64), value("go", [], TensorProto.BOOL), value("s", [64, 64])],
        [value("again", [], TensorProto.BOOL), value("next", [64, 64]), value("row", [64])],
    )
    nodes = [
        node("MatMul", "x w1", "a", "first"),
        node("MatMul", "a w2", "b", "second"),
        node("Sigmoid", "b", "c", "crashes"),
        node("Softplus", "c", "d", "fails"),
        node("Shape", "like", "shape"),
        node("Reshape", "d shape", "e", "steered"),
        node("Loop", "trips true e", "y rows", body=body),
    ]
    weights = [weight("w1", 64, 64), weight("w2", 64, 64), const("trips", 3), const("true", True, bool)]
    return model(nodes, [value("x", [64, 64]), value("like", ["m", "n"])], [value("y"), value("rows")], weights)


@pytest.fixture(scope="module")
def listed(tmp_path_factory):
    spec = RunSpec(str(saved(synthetic(), tmp_path_factory.mktemp("model"))), dims={"m": 64, "n": 64}, runs=1)
    with open_context(spec, Control()) as context:
        prepared = prepare(context)
        listing = list_ops(prepared, context)
        yield (prepared, context), listing, {kernel.name: kernel for kernel in listing.kernels}


@pytest.fixture(scope="module")
def replayed(listed, tmp_path_factory):
    (prepared, context), executed, kernels = listed
    folder = tmp_path_factory.mktemp("faults")
    (folder / "sitecustomize.py").write_text(FAULTS)
    context = context.on(replace(context.target, environment={"PYTHONPATH": str(folder)}))
    chosen = [kernels[name] for name in ("first", "second", "crashes", "fails", "steered", "inner", "inner_gather")]
    return {kernel.name: kernel for kernel in replay(prepared, context, executed, chosen, budget_s=600)}


def test_ops_that_differ_only_in_their_data_are_replayed_once(listed, replayed):
    assert signature(listed[2]["crashes"]) != signature(listed[2]["fails"])
    assert replayed["first"].samples_ms == replayed["second"].samples_ms != ()
    assert (replayed["first"].timing, replayed["first"].tracer_ms) == ("isolated", 0)


def test_an_op_that_crashes_or_fails_is_unknown_and_the_lighter_ones_go_on(replayed):
    assert replayed["crashes"].samples_ms == () and "exit status 3" in replayed["crashes"].note
    assert replayed["fails"].samples_ms == () and "the shader was rejected" in replayed["fails"].note
    assert replayed["steered"].samples_ms  # a view is the lightest of all, and runs only with its captured shape


def test_an_op_in_a_loop_counts_every_trip_unless_its_steering_is_out_of_reach(replayed):
    assert replayed["inner"].calls == 3 and replayed["inner"].samples_ms
    assert replayed["inner_gather"].samples_ms == () and "could not be captured" in replayed["inner_gather"].note


def test_ops_past_the_budget_are_unknown(listed):
    (prepared, context), executed, kernels = listed
    (late,) = replay(prepared, context, executed, [kernels["first"]], budget_s=0)
    assert late.samples_ms == () and "went to larger ops" in late.note
