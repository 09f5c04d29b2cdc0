import pytest
from onnx import TensorProto as T

from rooflight.errors import RooflightError
from rooflight.records.run import Decoding
from tests.graphs import const, graph, model, node, value, weight
from tests.models.inputs.planning import plan, run, shapes


def attention(past="c"):
    return [
        node("Gather", "table a", "x"),
        node("Concat", f"{past} x", "k", axis=1),
        node("Transpose", "k", "kt", perm=[0, 2, 1]),
        node("MatMul", "x kt", "scores"),
        node("Cast", "b", "keep", to=T.BOOL),
        node("Unsqueeze", "keep one", "visible"),
        node("Where", "visible scores low", "y"),
    ]


def decoder(mask_length="all", nodes=None, more_inputs=(), outputs=("y", "k")):
    """Ids a, mask b and cache c, with names that give nothing away."""
    inputs = [value("a", ["n", "new"], T.INT64), value("b", ["n", mask_length], T.INT64), value("c", ["n", "old", 8])]
    weights = [weight("table", 50, 8), const("one", [1]), const("low", -1e9, "float32")]
    return model(nodes or attention(), [*inputs, *more_inputs], [value(name) for name in outputs], weights)


@pytest.mark.parametrize(
    ("request_", "expected"),
    [
        ({}, Decoding("decode", 1, 128)),
        ({"tokens": 512}, Decoding("decode", 1, 512)),
        ({"phase": "prefill"}, Decoding("prefill", 128, 0)),
        ({"phase": "prefill", "tokens": 9, "dims": {"n": 3}}, Decoding("prefill", 9, 0, 3)),
        ({"dims": {"new": 9}}, Decoding("prefill", 9, 0)),
        ({"dims": {"new": 9, "old": 4}}, Decoding("prefill", 9, 4)),
        ({"dims": {"all": 20}}, Decoding("decode", 1, 19)),
        ({"shapes": {"c": (2, 6, 8)}}, Decoding("decode", 1, 6, 2)),
    ],
)
def test_tokens_cache_and_mask_agree(tmp_path, request_, expected):
    planned = plan(decoder(), tmp_path, **request_)
    assert (planned.decoding, planned.cache_pairs) == (expected, {"c": "k"})
    total = expected.new_tokens + expected.cached_tokens
    assert run(decoder(), planned.feeds(0))[0].shape == (expected.batch, expected.new_tokens, total)


@pytest.mark.parametrize("mask_length", ["new", "old + 1", None])
def test_the_mask_covers_all_tokens_whatever_its_axis_is_called(tmp_path, mask_length):
    assert shapes(plan(decoder(mask_length), tmp_path, tokens=5)) == {"a": (1, 1), "b": (1, 6), "c": (1, 5, 8)}


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"tokens": 4, "dims": {"old": 5}}, "5 according to dims= for .old., but 4 according to tokens="),
        ({"phase": "decode", "dims": {"new": 5}}, "but 1 according to phase="),
        ({"dims": {"new": 2, "old": 5, "all": 9}}, "Make it 7"),
        ({"phase": "prefill", "tokens": 0}, "nothing to do"),
    ],
)
def test_conflicts_are_explained(tmp_path, request_, message):
    with pytest.raises(RooflightError, match=message):
        plan(decoder(), tmp_path, **request_)


@pytest.mark.parametrize(("phase", "uses_cache"), [("decode", True), ("prefill", False)])
def test_a_merged_decoders_switch_follows_the_phase(tmp_path, phase, uses_cache):
    cached = graph(attention(), [], [value("y"), value("k")])
    fresh = graph([node("Gather", "table a", "k"), node("Relu", "k", "y")], [], [value("y"), value("k")])
    merged = [node("If", "d", "logits present", then_branch=cached, else_branch=fresh)]
    proto = decoder(nodes=merged, more_inputs=[value("d", [1], T.BOOL)], outputs=("logits", "present"))
    planned = plan(proto, tmp_path, phase=phase)
    assert planned.feeds(0)["d"].tolist() == [uses_cache]
    assert (planned.cache_pairs, planned.warnings) == ({"c": "present"}, ())


def test_an_encoders_mask_keeps_the_encoders_length(tmp_path):
    proto = decoder(more_inputs=[value("e", ["n", "source", 8]), value("f", ["n", "source"], T.BOOL)])
    found = shapes(plan(proto, tmp_path, tokens=5))
    assert (found["b"], found["e"], found["f"]) == ((1, 6), (1, 128, 8), (1, 128))


def test_an_open_head_size_comes_from_the_projection(tmp_path):
    heads = {"domain": "com.microsoft", "num_heads": 4, "kv_num_heads": 2}
    nodes = [node("MatMul", "a w", "qkv"), node("GroupQueryAttention", "qkv - - b c d e", "y k v", **heads)]
    inputs = [value("a", ["n", "new", 8]), *(value(name, ["n", "heads", "old", "size"]) for name in "bc")]
    inputs += [value("d", ["n"], T.INT32), value("e", [], T.INT32)]
    proto = model(nodes, inputs, [value(name) for name in "ykv"], [weight("w", 8, 128)], domains={"com.microsoft": 1})
    feeds = plan(proto, tmp_path, tokens=5).feeds(0)
    assert (feeds["d"].tolist(), feeds["e"].item()) == ([5], 6)
    assert run(proto, feeds)[1].shape == (1, 2, 6, 16)


def test_a_plain_concatenation_is_no_cache(tmp_path):
    inputs = [value(name, ["n", name, 8]) for name in "ab"]
    assert plan(model([node("Concat", "a b", "y", axis=1)], inputs, [value("y")]), tmp_path).decoding is None
