"""The rewritten graph, run here, against NumPy."""

from collections import Counter

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto

from rooflight.analysis.patterns.find import find_patterns
from rooflight.experiments.fix.rotary.fuse import fuse
from rooflight.models import walk
from rooflight.models.file import open_model
from rooflight.models.weights import save_model
from tests.analysis.patterns.spellings import (
    ANGLES,
    HEADS,
    PAIRS,
    POSITIONS,
    SPELLINGS,
    Sketch,
    Spelling,
    expected,
    rotary_model,
    rotate,
)
from tests.graphs import graph, saved, value

RNG = np.random.default_rng(1)


def fused(proto, folder, **options):
    model = open_model(saved(proto, folder))
    fusion = fuse(model, **options)
    save_model(fusion.model, model.folder, folder / "fused.onnx")
    return fusion, folder / "fused.onnx"


def run(path, **feeds):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"]).run(None, feeds)


def normal(*shape):
    return RNG.standard_normal(shape, np.float32)


def ops(proto):
    return Counter(node.op_type for node in walk.nodes(proto.graph))


@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling_is_fused_and_right_at_any_size(name, tmp_path):
    how = SPELLINGS[name]
    fusion, path = fused(rotary_model(how), tmp_path, standard=how.opset >= 23)
    assert (fusion.fused, fusion.unproven) == (1, 0)
    assert [m.form for m in find_patterns(open_model(path).graph) if m.kind == "rotary_embedding"] == ["fused"]
    for batch, rows, length in [(1, 1, 1), (2, 2, 7), (3, 1, 5), (HEADS, HEADS, HEADS)]:
        x = normal(*how.shape(batch, length))
        positions = RNG.integers(POSITIONS, size=(rows, length) if "b" in how.layout else length)
        for model in (tmp_path / "model.onnx", path):
            np.testing.assert_allclose(run(model, x=x, positions=positions)[0], expected(how, x, positions), atol=1e-5)


@pytest.mark.parametrize("cut", ["slice", "run-time", "strided", "unbind"])
def test_tables_whose_halves_differ_stay_exact(cut, tmp_path):
    how = Spelling(cut, tables="given")
    fusion, path = fused(rotary_model(how), tmp_path)
    x, cos, sin = normal(2, HEADS, 5, 8), normal(2, 1, 5, 8), normal(2, 1, 5, 8)
    partner, sign = (
        np.arange(8) ^ (1 if how.interleaved else 4),
        np.where(np.arange(8) & (1 if how.interleaved else 4), 1, -1),
    )
    assert (fusion.unproven, ops(fusion.model)["RotaryEmbedding"]) == (1, 2)
    np.testing.assert_allclose(run(path, x=x, cos=cos, sin=sin)[0], x * cos + sign * x[..., partner] * sin, atol=1e-5)


TWICE = np.tile(ANGLES[:8], 2)
UNEQUAL_TABLES = {
    "stored": lambda g: g("Gather", np.hstack([ANGLES, ANGLES + 1]), "positions"),
    "two sources": lambda g: g("Concat", *(g("Gather", ANGLES + side, "positions") for side in (0, 1)), axis=-1),
    "the other pairing": lambda g: g("Gather", np.repeat(ANGLES, 2, -1), "positions"),
    "scaled unevenly": lambda g: g("Mul", g("Gather", TWICE, "positions"), np.arange(8.0)),
    "transposed": lambda g: g("Gather", g("Transpose", TWICE), "positions"),
    "shuffled": lambda g: g("Gather", g("Gather", TWICE, "positions"), [0, 0, 1, 1, 2, 2, 3, 3], axis=-1),
    "mixed": lambda g: g("MatMul", g("Gather", TWICE, "positions"), normal(8, 8)),
}


@pytest.mark.parametrize("name", UNEQUAL_TABLES)
def test_equal_halves_are_never_taken_on_trust(name, tmp_path):
    g = Sketch()
    angles = UNEQUAL_TABLES[name](g)
    output = rotate(g, Spelling(), "x", g("Cos", angles), g("Sin", angles))
    inputs = [value("x", [1, HEADS, 5, 8]), value("positions", [5], TensorProto.INT64)]
    fusion, path = fused(g.model(inputs, output), tmp_path)
    feeds = {"x": normal(1, HEADS, 5, 8), "positions": np.arange(5)}
    assert fusion.unproven == 1
    np.testing.assert_allclose(run(path, **feeds)[0], run(tmp_path / "model.onnx", **feeds)[0], atol=1e-5)


@pytest.mark.parametrize("shape", [[4], [5, 4], [2, 1, 1, 4], [1, 3, 1, 4], [2, 3, 5, 4], [5, 1], None])
def test_tables_broadcast_in_any_way(shape, tmp_path):
    g = Sketch()
    output = rotate(g, Spelling(products=True), "x", "cos", "sin")
    _, path = fused(
        g.model([value("x", ["b", "n", "s", "d"]), value("cos", shape), value("sin", shape)], output), tmp_path
    )
    x, cos, sin = normal(2, 3, 5, 8), normal(*shape or [5, 4]), normal(*shape or [5, 4])
    turned = (x[..., :4] + 1j * x[..., 4:]) * (cos + 1j * sin)
    np.testing.assert_allclose(
        run(path, x=x, cos=cos, sin=sin)[0], np.concat([turned.real, turned.imag], -1), atol=1e-5
    )


def test_layers_share_their_tables(tmp_path):
    counts = []
    for layers in (1, 4):
        g, x = Sketch(), "x"
        for _ in range(layers):
            x = rotate(g, Spelling(products=True), x, "cos", "sin")
        inputs = [value("x", ["b", 3, "s", 8]), value("cos", ["s", 4]), value("sin", ["s", 4])]
        counts.append(ops(fused(g.model(inputs, x), tmp_path / str(layers))[0].model))
    assert counts[1] - counts[0] == {"RotaryEmbedding": 3}


def test_a_partial_rotation_of_fixed_sizes_needs_no_slicing_of_x(tmp_path):
    fusion, _ = fused(rotary_model(SPELLINGS["run-time-partial"]), tmp_path)
    assert {node.op_type for node in fusion.model.graph.node if "x" in node.input} == {"Shape", "RotaryEmbedding"}


@pytest.mark.parametrize("name", ["run-time-partial", "strided-bsnd-partial", "flat-partial-products"])
def test_a_runtime_without_partial_rotation_gets_slices(name, tmp_path):
    how = SPELLINGS[name]
    fusion, path = fused(rotary_model(how), tmp_path, may_pass_rest=False)
    x, positions = normal(*how.shape(2, 5)), RNG.integers(POSITIONS, size=(2, 5))
    assert "rotary_embedding_dim" not in [each.name for node in fusion.model.graph.node for each in node.attribute]
    np.testing.assert_allclose(run(path, x=x, positions=positions)[0], expected(how, x, positions), atol=1e-5)


def test_half_precision_around_single(tmp_path):
    g = Sketch()
    turned = rotate(g, Spelling(products=True), g("Cast", "x", to=TensorProto.FLOAT), np.cos(ANGLES), np.sin(ANGLES))
    inputs = [value("x", [1, HEADS, POSITIONS, 8], TensorProto.FLOAT16)]
    _, path = fused(g.model(inputs, g("Cast", turned, to=TensorProto.FLOAT16), dtype=TensorProto.FLOAT16), tmp_path)
    x = normal(1, HEADS, POSITIONS, 8).astype(np.float16)
    np.testing.assert_allclose(run(path, x=x)[0], expected(Spelling(), x, np.arange(POSITIONS)[None]), atol=4e-3)


def test_both_branches_of_an_if_are_fused_and_what_they_read_is_kept(tmp_path):
    outer, branches = Sketch(), {}
    cos, sin = outer("Cos", ANGLES), outer("Sin", ANGLES)
    for branch, backwards in (("then_branch", False), ("else_branch", True)):
        g = Sketch(branch)
        output = rotate(g, Spelling(products=True, backwards=backwards), "x", cos, sin)
        branches[branch] = graph(g.nodes, [], [value(output)], g.weights)
    inputs = [value("x", ["b", HEADS, POSITIONS, 2 * PAIRS]), value("which", [], TensorProto.BOOL)]
    fusion, path = fused(outer.model(inputs, outer("If", "which", **branches)), tmp_path)
    x = normal(2, HEADS, POSITIONS, 8)
    assert ops(fusion.model)["RotaryEmbedding"] == 2
    for which in (True, False):
        wanted = expected(Spelling(backwards=not which), x, np.arange(POSITIONS)[None])
        np.testing.assert_allclose(run(path, x=x, which=np.array(which))[0], wanted, atol=1e-5)


def test_a_step_that_something_else_reads_survives(tmp_path):
    proto = rotary_model(Spelling())
    proto.graph.output.append(value(next(node.output[0] for node in proto.graph.node if node.op_type == "Neg")))
    x = normal(1, HEADS, 2, 8)
    _, negated = run(fused(proto, tmp_path)[1], x=x, positions=np.array([[3, 4]]))
    np.testing.assert_array_equal(negated, -x[..., PAIRS:])


@pytest.mark.parametrize(
    ("shape", "dtype", "opset", "reason"),
    [
        (None, TensorProto.FLOAT, 17, "rank"),
        ([1, 3, 5, 8], TensorProto.DOUBLE, 17, "float64"),
        ([1, 3, 1, 8], TensorProto.FLOAT, 17, "larger"),
        ([1, 3, 5, 8], TensorProto.FLOAT, 10, "opset"),
    ],
)
def test_what_cannot_be_fused_is_left_with_its_reason(shape, dtype, opset, reason, tmp_path):
    g = Sketch()
    output = rotate(g, Spelling(products=True), "x", "cos", "sin")
    inputs = [value("x", shape, dtype), value("cos", [5, 4], dtype), value("sin", [5, 4], dtype)]
    fusion, path = fused(g.model(inputs, output, dtype=dtype, opset=opset), tmp_path)
    assert fusion.fused == 0
    assert reason in next(iter(fusion.left))
    assert ops(onnx.load(path))["Mul"] == 4
