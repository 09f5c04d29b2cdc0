"""The real onnxruntime-openvino wheel, in the private environment that `providers install` makes."""

import sys
from dataclasses import replace
from importlib.metadata import distributions
from pathlib import Path

import pytest

from rooflight.analysis.analyse import analyse
from rooflight.backends.onnxruntime.names import RECORD_ASSIGNMENT
from rooflight.errors import RooflightError
from rooflight.execution.control import Control
from rooflight.experiments.profile import measure
from rooflight.measure.prepare import open_context, prepare
from rooflight.records.spec import RunSpec
from tests.backends.bytes_or_path import Compare
from tests.backends.rigs import installed
from tests.graphs import dense, model, node, saved, value, weight

pytestmark = pytest.mark.skipif(sys.platform == "darwin", reason="it has no wheel")


@pytest.fixture(scope="module", autouse=True)
def status(tmp_path_factory):
    with installed(tmp_path_factory, "openvino-ep") as status:
        yield status


def split_model(folder):
    """Two stretches that OpenVINO takes, around a Det, which it does not."""
    nodes = [
        node("MatMul", "x w", "a", "first"),
        node("Tanh", "a", "b", "tanh"),
        node("Det", "b", "d", "det"),
        node("Mul", "d b", "c", "scale"),
        node("MatMul", "c w", "y", "second"),
    ]
    return str(saved(model(nodes, [value("x", [8, 8])], [value("y", [8, 8])], [weight("w", 8, 8)]), folder))


def test_it_is_installed_apart_from_rooflight_s_own_environment(status):
    assert status.available and status.runtime.startswith("ONNX Runtime 1.24")
    assert not Path(status.python).is_relative_to(sys.prefix)
    assert "onnxruntime-openvino" not in {each.name.replace("_", "-") for each in distributions()}


def test_minilm_shows_a_time_for_each_op_inside_its_partition(minilm):
    analysis = analyse(measure(RunSpec(minilm, "openvino-ep", dims={"sequence_length": 32}, runs=3), Control()))
    (partition,) = (result.kernel for result in analysis.kernels if result.kernel.timing == "partition")
    products = [result for result in analysis.kernels if result.kernel.op == "MatMul"]
    assert len(products) == 6 * 8  # in each layer: query, key, value, scores, context, output, and two in the MLP
    assert {(r.kernel.provider, r.kernel.timing, r.kernel.partition) for r in products} == {
        ("openvino-ep", "isolated", partition.name)
    }
    assert all(r.time_ms is not None and r.bytes and r.kernel.source_nodes for r in products)
    assert analysis.run.startup.cached_compile_ms > 0
    assert analysis.run.memory.untraced  # A session that was never traced gave the latency too.


def test_each_op_is_put_in_its_own_partition_or_on_the_cpu(tmp_path):
    analysis = analyse(measure(RunSpec(split_model(tmp_path), "openvino-ep", runs=3), Control()))
    kernels = {result.kernel.name: result.kernel for result in analysis.kernels}
    before, after = (kernel for kernel in kernels.values() if kernel.timing == "partition")
    assert (before.source_nodes, after.source_nodes) == (("first", "tanh"), ("scale", "second"))
    assert (kernels["det"].provider, kernels["det"].timing) == ("cpu", "kernel") and "Det" in kernels["det"].note


@pytest.mark.parametrize(("dtype", "operand"), [("fp16", "float16"), ("int8", "int8")])
def test_a_narrow_model_s_ops_are_replayed_in_its_own_types(tmp_path, dtype, operand):
    run = measure(RunSpec(str(saved(dense(), tmp_path)), "openvino-ep", dtype, runs=3), Control())
    (product,) = (kernel for kernel in run.kernels if kernel.op == "MatMul")
    assert product.samples_ms and all(tensor.dtype.endswith(operand) for tensor in product.inputs)
    assert run.accuracy.relative_l2 < 0.1


@pytest.mark.parametrize("which", ["minilm", "split"])
def test_a_session_from_bytes_equals_one_from_a_path_at_every_level(minilm, tmp_path, which):
    levels = ["none", "basic", "extended", "all"]
    source, dims = (minilm, {"sequence_length": 16}) if which == "minilm" else (split_model(tmp_path), {})
    with open_context(RunSpec(source, "openvino-ep", dims=dims), Control()) as context:
        target = context.target.with_entries({RECORD_ASSIGNMENT: "1"})
        context = context.on(replace(target, environment={"PYTHONPATH": str(Path(__file__).parents[2])}))
        found = context.run(Compare(context.session_for(prepare(context)), levels)).result
    for level in levels:
        assert found[level]["equal"] and found[level]["path"] == found[level]["bytes"]
        assert "OpenVINOExecutionProvider" in {provider for _, provider in found[level]["path"][0]}


def test_a_device_that_it_lacks_is_refused_where_the_runtime_would_use_the_cpu(tmp_path):
    with pytest.raises(RooflightError, match=r"did not start: .*NPU.7"):
        measure(RunSpec(str(saved(dense(), tmp_path)), "openvino-ep", device="NPU.7"), Control())
