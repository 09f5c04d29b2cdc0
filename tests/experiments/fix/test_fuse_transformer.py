"""Synthetic transformer layers, fused, against themselves unfused."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto

from rooflight.experiments.fix.fix import NotApplicable
from rooflight.experiments.fix.fixes import fuse_transformer
from rooflight.models.file import open_model
from rooflight.models.ir import apply_passes
from rooflight.models.passes.keep_residuals_apart import KeepResidualsApartPass
from tests.analysis.patterns.spellings import Sketch
from tests.experiments.fix.rewriting import ops, rewritten, run
from tests.graphs import model, node, value, weight

HEADS, SIZE, WIDTH = 4, 8, 32
LOWEST = float(np.finfo(np.float32).min)
INPUTS = [value("x", ["batch", "length", WIDTH]), value("keep", ["batch", "length"], TensorProto.INT64)]
# Padded on the left, on the right, in the middle, and everywhere.
KEEP = np.array([[0, 0, 1, 1, 1], [1, 1, 1, 0, 0], [1, 0, 0, 1, 1], [0, 0, 0, 0, 0]])


def parameter(g, *shape):
    g.weights.append(weight(f"w{len(g.weights)}", *shape))
    return g.weights[-1].name


def linear(g, x, width=WIDTH):
    return g("Add", g("MatMul", x, parameter(g, WIDTH, width)), parameter(g, width))


def norm(g, x, centered):
    if centered:
        x = g("Sub", x, g("ReduceMean", x, axes=[-1]))
    root = g("Sqrt", g("Add", g("ReduceMean", g("Pow", x, 2.0), axes=[-1]), 0.01))
    scaled = g("Mul", parameter(g, WIDTH), g("Div", x, root) if centered else g("Mul", x, g("Reciprocal", root)))
    return g("Add", scaled, parameter(g, WIDTH)) if centered else scaled


def attention(g, x, mask="added", key="direct", key_heads=HEADS, fill=LOWEST, guard=False):
    def split(heads):
        return g("Reshape", linear(g, x, heads * SIZE), [0, 0, heads, SIZE])

    q, v = (g("Transpose", split(heads), perm=[0, 2, 1, 3]) for heads in (HEADS, key_heads))
    if key == "direct":
        scores = g("Div", g("MatMul", q, g("Transpose", split(key_heads), perm=[0, 2, 3, 1])), 3.0)
    else:
        k = g("Transpose", split(key_heads), perm=[0, 2, 1, 3])
        k = g("Tanh", k) if key == "computed" else k
        scores = g("MatMul", g("Mul", q, 0.5), g("Mul", g("Transpose", k, perm=[0, 1, 3, 2]), 0.7))
    keep = g("Cast", g("Unsqueeze", "keep", [1, 2]), to=TensorProto.BOOL)
    if mask == "added":
        scores = g("Add", scores, g("Where", keep, 0.0, fill))
    elif mask == "filled":
        scores = g("Where", g("Not", keep), fill, scores)
    g.probabilities = p = g("Softmax", scores, axis=-1)
    g.nodes[-1].metadata_props.add(key="namespace", value="layer.attention")
    if guard:
        p = g("Where", g("IsNaN", p), 0.0, p)
    return g("Reshape", g("Transpose", g("MatMul", p, v), perm=[0, 2, 1, 3]), [0, 0, WIDTH])


def layer(g, centered=True, **options):
    total = g("Add", linear(g, attention(g, norm(g, "x", centered), **options)), "x")
    return g("Add", linear(g, norm(g, total, centered)), total)


def assert_same_outputs(before, after):
    for keep in (KEEP, np.ones((1, 1), np.int64), np.ones((2, 9), np.int64)):
        x = np.random.default_rng(0).standard_normal((*keep.shape, WIDTH), np.float32)
        for want, got in zip(run(before, x=x, keep=keep), run(after, x=x, keep=keep), strict=True):
            np.testing.assert_allclose(got, want, atol=2e-5, equal_nan=False)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"mask": "filled", "key": "scaled", "centered": False},
        {"mask": None, "key": "computed"},
        {"guard": True},
        {"guard": True, "fill": -np.inf},
    ],
    ids=str,
)
def test_a_fused_layer_is_right_at_other_sizes_and_wherever_the_padding_lies(options, tmp_path):
    g = Sketch()
    proto = g.model(INPUTS, layer(g, **options))
    changed, candidate = rewritten(fuse_transformer, proto, tmp_path)
    assert_same_outputs(proto, changed)
    found = ops(changed)
    assert (found["MultiHeadAttention"], found["Softmax"], found["ReduceMean"], found["MatMul"]) == (1, 0, 0, 5)
    assert found["IsNaN"] == (options.get("fill") == -np.inf)
    assert "1 attention block fused" in candidate.change
    assert changed.graph.input == proto.graph.input
    (fused,) = (node for node in changed.graph.node if node.op_type == "MultiHeadAttention")
    assert [entry.value for entry in fused.metadata_props] == ["layer.attention"]


@pytest.mark.parametrize("why", ["one key head is broadcast", "the fill is small", "the probabilities are an output"])
def test_attention_that_the_op_cannot_compute_is_left_and_reported_so(why, tmp_path):
    g = Sketch()
    options = {"one key head is broadcast": {"key_heads": 1}, "the fill is small": {"mask": "filled", "fill": -100.0}}
    output = layer(g, **options.get(why, {}))
    proto = g.model(INPUTS, output, *([] if why in options else [g.probabilities]))
    changed, candidate = rewritten(fuse_transformer, proto, tmp_path)
    assert_same_outputs(proto, changed)
    assert candidate.change == "2 layer norms fused"
    assert "1 attention block left unfused" in candidate.notes[-1]


@pytest.mark.parametrize(
    ("centered", "op"), [(True, "SkipLayerNormalization"), (False, "SkipSimplifiedLayerNormalization")]
)
def test_an_accelerator_also_tries_residuals_inside_the_norms(centered, op, tmp_path):
    g = Sketch()
    proto = g.model(INPUTS, layer(g, centered, mask=None))
    changed, _ = rewritten(fuse_transformer, proto, tmp_path, variant=1, on_cpu=False)
    assert ops(changed)[op] == 1
    assert_same_outputs(proto, changed)


@pytest.mark.parametrize("every_token_is_read", [False, True])
def test_a_classifier_s_last_products_run_for_its_token_alone(every_token_is_read, tmp_path):
    g = Sketch()
    hidden = g("Mul", layer(g, mask=None), g("Constant", value_float=0.5))
    proto = g.model(INPUTS, g("Gather", hidden, -1, axis=1), *([hidden] if every_token_is_read else []))
    changed, candidate = rewritten(fuse_transformer, proto, tmp_path)
    assert ("2 MatMuls computed only" in candidate.change) != every_token_is_read
    assert_same_outputs(proto, changed)


def test_keras_s_form_of_layer_norm_is_fused(tmp_path):
    g = Sketch()
    mean = g("ReduceMean", "x", axes=[2])
    centered = g("Sub", "x", mean)
    variance = g("ReduceMean", g("Mul", centered, centered), axes=[2])
    scale = g("Mul", g("Reciprocal", g("Sqrt", g("Add", variance, 0.01))), parameter(g, WIDTH))
    proto = g.model(INPUTS, g("Add", g("Mul", "x", scale), g("Sub", parameter(g, WIDTH), g("Mul", mean, scale))))
    changed, _ = rewritten(fuse_transformer, proto, tmp_path)
    assert ops(changed) == {"LayerNormalization": 1}
    assert_same_outputs(proto, changed)


def test_a_decoder_with_a_cache_and_rotary_embeddings_is_fused(tmp_path):
    proto = onnx.load(open_model("sample:llama-decoder").path)
    changed, _ = rewritten(fuse_transformer, proto, tmp_path)
    assert (ops(changed)["MultiHeadAttention"], ops(changed)["RotaryEmbedding"]) == (ops(proto)["Softmax"], 8)
    rng = np.random.default_rng(0)
    past = [each.name for each in proto.graph.input if each.name.startswith("past")]
    feeds = {name: rng.standard_normal((4, 4, 3, 64), np.float32) for name in past}
    feeds |= {"input_ids": rng.integers(0, 99, (4, 2)), "attention_mask": KEEP, "position_ids": np.tile([3, 4], (4, 1))}
    for want, got in zip(run(proto, **feeds), run(changed, **feeds), strict=True):
        np.testing.assert_allclose(got, want, atol=1e-4, equal_nan=False)


def test_a_provider_without_the_fused_ops_gets_them_only_on_request(tmp_path):
    g = Sketch()
    with pytest.raises(NotApplicable) as caught:
        rewritten(fuse_transformer, g.model(INPUTS, layer(g)), tmp_path, asked_for=False, provider="openvino")
    assert caught.value.code == "provider-lacks-fused-ops"


@pytest.mark.parametrize(("kept_apart", "fused_by_the_runtime"), [(True, 0), (False, 1)])
def test_the_runtime_is_kept_from_fusing_a_residual_into_its_norm(kept_apart, fused_by_the_runtime, tmp_path):
    nodes = [node("Tanh", "x", "t"), node("Add", "x t", "total"), node("LayerNormalization", "total g b", "y")]
    proto = model(nodes, INPUTS[:1], [value("y")], [weight("g", WIDTH), weight("b", WIDTH)])
    if kept_apart:
        proto = apply_passes(proto, tmp_path, KeepResidualsApartPass())
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "executed.onnx")
    onnxruntime.InferenceSession(proto.SerializeToString(), options)
    assert ops(onnx.load(tmp_path / "executed.onnx"))["SkipLayerNormalization"] == fused_by_the_runtime
