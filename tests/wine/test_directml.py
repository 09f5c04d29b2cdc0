"""The real Windows DirectML wheel, on software Vulkan under Wine. Its times say nothing of any GPU."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from rooflight.analysis.analyse import analyse
from rooflight.store.runs import load
from tests.graphs import const, model, node, saved, value, weight
from tests.needs import missing

HERE = Path(__file__).parent
SIDES = (32, 128, 512)  # each product is 64 times the work of the one before


def write_models(folder):
    convolutions = [node("Conv", "x w1", "a", pads=[1] * 4), node("Relu", "a", "b"), node("Conv", "b w2", "y")]
    filters = [weight("w1", 8, 3, 3, 3), weight("w2", 8, 8, 3, 3)]
    saved(model(convolutions, [value("x", [1, 3, 16, 16])], [value("y")], filters), folder, "conv.onnx")

    for n in SIDES:
        alone = model([node("MatMul", "x w", "y")], [value("x", [n, n])], [value("y")], [weight("w", n, n)])
        saved(alone, folder, f"product_{n}.onnx")
    nodes = [node("MatMul", f"x{n} w{n}", f"y{n}", f"product_{n}") for n in SIDES]
    nodes += [node("Det", "y32", "det", "det")]  # DirectML has no Det
    inputs, outputs = [value(f"x{n}", [n, n]) for n in SIDES], [value(name) for name in ("det", "y128", "y512")]
    saved(model(nodes, inputs, outputs, [weight(f"w{n}", n, n) for n in SIDES]), folder, "products.onnx")

    twos = [const("w", [[2]] * 4, "float32")]
    saved(model([node("MatMul", "x w", "y")], [value("x", ["rows", 4])], [value("y")], twos), folder, "dynamic.onnx")

    # Wine cannot translate DirectML's shader for an fp32 sum of two tensors of one shape.
    operands = [value("a", [256, 256]), value("b", [256, 256])]
    saved(model([node("Add", "a b", "y")], operands, [value("y")]), folder, "rejected.onnx")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    if not (rig := os.environ.get("ROOFLIGHT_TESTS_WINE")):
        missing("DirectML needs the Wine rig, which .ci/rigs builds")
    folder = tmp_path_factory.mktemp("wine")
    write_models(folder)
    shutil.copy(HERE / "drive.py", folder)
    command = ["flock", f"{rig}.lock", HERE / "python.sh", rig, "drive.py"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert (folder / "found.json").exists(), done.stdout + done.stderr
    return folder


@pytest.fixture(scope="module")
def found(folder):
    return json.loads((folder / "found.json").read_text())


def analysed(folder, name):
    assert not (error := folder / f"{name}.error").exists(), error.read_text()
    return analyse(load(folder / f"{name}.run"))


def work_of(analysis):
    return [result for result in analysis.kernels if not result.kernel.op.startswith("Memcpy")]


def test_the_windows_dependencies_bring_directml(found):
    statuses = {status["name"]: status for status in json.loads(found["providers"]["out"])}
    assert statuses["directml"]["available"] and statuses["directml"]["python"] is None
    assert [device["id"] for device in statuses["directml"]["devices"]] == ["0"]
    assert "under Wine" in statuses["directml"]["caveats"]


def test_fused_rotary_embedding_is_replayed_and_matches_the_cpu(folder):
    analysis = analysed(folder, "rope-fused")
    (rotary,) = work_of(analysis)
    assert (rotary.kernel.op, rotary.kernel.provider, rotary.kernel.timing) == (
        "RotaryEmbedding",
        "directml",
        "isolated",
    )
    assert rotary.time_ms > 0 and rotary.verdict.bound != "unknown"
    assert analysis.run.accuracy.relative_l2 < 1e-5
    assert analysis.run.provider.caveats == ("under Wine",)


@pytest.mark.parametrize("name", ["rope-fused", "rope-decomposed"])
def test_a_sample_s_dynamic_dimensions_are_fixed_so_that_it_fuses(folder, name):
    run = analysed(folder, name).run
    work = [kernel for kernel in run.kernels if kernel.op in ("RotaryEmbedding", "Mul")]
    assert work and all(kernel.partitions for kernel in work)
    warnings = {warning.code: str(warning) for warning in run.warnings}
    assert "sequence_length=32" in warnings["dimensions-fixed"] and "dynamic-dimensions-block-fusion" not in warnings


def test_a_session_with_fixed_dimensions_still_takes_other_sizes(found):
    assert found["other_sizes"] == [[[8]] * 2, [[8]] * 3]


def test_decomposed_rotary_embedding_in_fp16_matches_the_cpu(folder):
    analysis = analysed(folder, "rope-decomposed")
    products = [result for result in analysis.kernels if result.kernel.op == "Mul"]
    assert [(r.kernel.provider, r.compute_dtype, r.time_ms is not None) for r in products] == [
        ("directml", "fp16", True)
    ] * 2
    assert ("rotary_embedding", "decomposed") in [(pattern.kind, pattern.form) for pattern in analysis.patterns]
    assert analysis.run.accuracy.relative_l2 < 2e-3


def test_an_int8_convolution_runs_in_int8_and_matches_the_cpu(folder):
    analysis = analysed(folder, "conv")
    convolutions = [result for result in analysis.kernels if "Conv" in result.kernel.op]
    assert [(r.kernel.provider, r.compute_dtype, r.time_ms is not None) for r in convolutions] == [
        ("directml", "int8", True)
    ] * 2
    assert analysis.run.accuracy.relative_l2 < 0.05


def test_a_product_s_time_grows_with_its_size_as_its_synchronised_time_does(folder, found):
    reported = {node: r.time_ms for r in analysed(folder, "products").kernels for node in r.kernel.source_nodes}
    names = [f"product_{n}" for n in SIDES]
    for times in (reported, found["synchronised_ms"]):
        assert sorted(names, key=times.get) == names
    # The trace's own figure, the time to record the commands, is hundreds of times too small.
    assert 0.1 < reported[names[-1]] / found["synchronised_ms"][names[-1]] < 10


def test_partitions_fallbacks_and_copies_are_shown_with_their_reasons(folder):
    kernels = {result.kernel.name: result.kernel for result in analysed(folder, "products").kernels}
    large, small = kernels["product_512"].partition, kernels["product_128"].partition
    assert large != small and all(re.fullmatch(r"DmlFusedNode\w+", name) for name in (large, small))
    assert (kernels["det"].provider, kernels["det"].timing, kernels["det"].partition) == ("cpu", "kernel", None)
    assert "did not take this Det" in kernels["det"].note
    (copy,) = (kernel for kernel in kernels.values() if "Det 'det' runs on the CPU" in (kernel.note or ""))
    assert copy.op == "MemcpyToHost" and copy.added == "copy" and copy.samples_ms


def test_a_graph_that_wine_cannot_run_is_a_clear_error_in_any_language(found):
    rejected = found["rejected"]
    assert rejected["status"] == 2 and not rejected["out"]
    assert "80004005" in rejected["err"] and "Wine" in rejected["err"] and "Traceback" not in rejected["err"]
