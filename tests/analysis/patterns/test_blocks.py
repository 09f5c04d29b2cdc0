"""Norms, attention, cache copies and shape arithmetic."""

from collections import Counter

import numpy as np
import pytest
from onnx import TensorProto

from rooflight.analysis.patterns.find import find_patterns
from rooflight.models.describe import describe
from rooflight.models.file import open_model
from tests.analysis.patterns.spellings import Sketch
from tests.graphs import value

WEIGHT, MATRIX = np.ones(32, np.float32), np.ones((32, 32), np.float32)
INPUTS = [value(name, [1, 4, 32]) for name in ("x", "k", "v", "mask", "past")]


def blocks(build):
    """Each match's kind and its ops."""
    g = Sketch()
    outputs = build(g)
    graph = describe(g.model(INPUTS, *([outputs] if isinstance(outputs, str) else outputs)))
    return [(match.kind, " ".join(graph.by_name[name].op for name in match.nodes)) for match in find_patterns(graph)]


def mean(g, x, axes=(-1,)):
    return g("ReduceMean", x, axes=list(axes))


def root(g, x, axes=(-1,)):
    return g("Sqrt", g("Add", mean(g, g("Pow", x, 2.0), axes), 1e-6))


def layer_norm(g, axes=(-1,)):
    centred = g("Sub", "x", mean(g, "x", axes))
    return g("Add", g("Mul", g("Div", centred, root(g, centred, axes)), WEIGHT), WEIGHT)


def keras_layer_norm(g):
    average = mean(g, "x")
    centred = g("Sub", "x", average)
    scale = g("Mul", g("Reciprocal", g("Sqrt", g("Add", mean(g, g("Mul", centred, centred)), 1e-6))), WEIGHT)
    return g("Add", g("Mul", "x", scale), g("Sub", WEIGHT, g("Mul", average, scale)))


def attention(g, k="k", v="v"):
    scores = g("Add", g("Div", g("MatMul", "x", g("Transpose", k, perm=[0, 2, 1])), 8.0), "mask")
    return g("MatMul", g("Softmax", scores), v)


def guarded_attention(g):
    weights = g("Softmax", g("Where", "mask", g("MatMul", "x", "k"), -1e9))
    return g("MatMul", g("Where", g("IsNaN", weights), 0.0, weights), "v")


CASES = {
    "rms by division": (lambda g: g("Div", "x", root(g, "x")), [("rms_norm", "Pow ReduceMean Add Sqrt Div")]),
    "rms by reciprocal, with a cast": (
        lambda g: g("Mul", WEIGHT, g("Cast", g("Mul", "x", g("Div", 1.0, root(g, "x"))), to=TensorProto.FLOAT)),
        [("rms_norm", "Pow ReduceMean Add Sqrt Div Mul Cast Mul")],
    ),
    "rms by a power, then a residual": (
        lambda g: g("Add", "x", g("Mul", g("Pow", mean(g, g("Mul", "x", "x")), -0.5), "x")),
        [("rms_norm", "Mul ReduceMean Pow Mul")],
    ),
    "another value's rms": (lambda g: g("Div", "k", root(g, "x")), []),
    "times its rms": (lambda g: g("Mul", "x", root(g, "x")), []),
    "layer norm": (layer_norm, [("layer_norm", "ReduceMean Sub Pow ReduceMean Add Sqrt Div Mul Add")]),
    "keras": (
        keras_layer_norm,
        [("layer_norm", "ReduceMean Sub Mul ReduceMean Add Sqrt Reciprocal Mul Mul Mul Sub Add")],
    ),
    "batch norm": (lambda g: layer_norm(g, [0]), []),
    "instance norm": (lambda g: layer_norm(g, [1, 2]), []),
    "fused layer norm": (lambda g: g("LayerNormalization", "x", WEIGHT), [("layer_norm", "LayerNormalization")]),
    "fused rms norm": (lambda g: g("RMSNormalization", "x", WEIGHT), [("rms_norm", "RMSNormalization")]),
    "attention": (attention, [("attention", "MatMul Div Add Softmax MatMul")]),
    "guarded attention": (guarded_attention, [("attention", "MatMul Where Softmax IsNaN Where MatMul")]),
    "a classifier": (lambda g: g("Softmax", g("MatMul", "x", MATRIX)), []),
    "a router": (lambda g: g("MatMul", g("Softmax", g("MatMul", "x", MATRIX)), "v"), []),
    "a cache": (
        lambda g: (present := g("Concat", "past", "k", axis=1), attention(g, k=present)),
        [("kv_cache_copy", "Concat"), ("attention", "MatMul Div Add Softmax MatMul")],
    ),
    "a prefix that is not returned": (
        lambda g: attention(g, k=g("Concat", "past", "k", axis=1)),
        [("attention", "MatMul Div Add Softmax MatMul")],
    ),
    "joined features": (lambda g: (both := g("Concat", "past", "k", axis=1), g("MatMul", both, MATRIX)), []),
    "two sums on sizes": (
        lambda g: (
            g("Reshape", "x", g("Concat", g("Unsqueeze", g("Gather", g("Shape", "x"), 0), [0]), [-1], axis=0)),
            g("Neg", g("ConstantOfShape", g("Mul", g("Shape", "k"), 2))),
        ),
        [("shape_arithmetic", "Shape Gather Unsqueeze Concat"), ("shape_arithmetic", "Shape Mul")],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_blocks(name):
    build, wanted = CASES[name]
    assert blocks(build) == wanted


def test_minilm_has_six_layers_of_one_attention_and_two_norms_after_the_embeddings_norm(minilm):
    kinds = Counter(match.kind for match in find_patterns(open_model(minilm).graph))
    del kinds["shape_arithmetic"]
    assert kinds == {"attention": 6, "layer_norm": 13}
