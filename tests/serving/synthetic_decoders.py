"""One tiny decoder in the forms in which exporters write them, and the same arithmetic in NumPy, with no cache.

It is a single attention head over token and position embeddings, so each choice depends on the whole history.
"""

import json

import numpy as np
from onnx import TensorProto as T

from tests.graphs import const, graph, model, node, value

VOCABULARY, WIDTH, POSITIONS = 23, 16, 40
_rng = np.random.default_rng(5)
WORDS, PLACES = (_rng.standard_normal((rows, WIDTH)).astype(np.float32) for rows in (VOCABULARY, POSITIONS))
KEYS, HEAD = (_rng.standard_normal((WIDTH, width)).astype(np.float32) / 4 for width in (WIDTH, VOCABULARY))
MICROSOFT = {"domain": "com.microsoft", "num_heads": 1}


def scores(tokens, head=HEAD, offset=0):
    """Returns the next token's scores at each position."""
    x = WORDS[tokens] + PLACES[: len(tokens)] + offset
    weights = np.exp(x @ (x @ KEYS).T / np.sqrt(WIDTH)) * np.tri(len(tokens))
    return weights / weights.sum(1, keepdims=True) @ (x @ KEYS) @ head


def greedy(prompt, count, **options):
    tokens = list(prompt)
    for _ in range(count):
        tokens.append(int(scores(tokens, **options)[-1].argmax()))
    return tokens[len(prompt) :]


def _decoder(attention, inputs, outputs=("k_out",), width="new", head=HEAD, last=(), added="", **options):
    nodes = [node("Gather", "words ids", "word"), node("Gather", "places position_ids", "place")]
    nodes.append(node("Sum", f"word place {added}".strip(), "x") if added else node("Add", "word place", "x"))
    nodes += [node("MatMul", "x keys", "k"), *attention, node("MatMul", "context head", "all" if last else "y"), *last]
    weights = {"words": WORDS, "places": PLACES, "keys": KEYS, "head": head, "scale": WIDTH**-0.5, "low": -1e30}
    constants = [const(name, data, np.float32) for name, data in weights.items()]
    constants += [const("zero", 0), const("one", 1), const("minus_one", -1), const("ones", [1])]
    tokens = [value(name, ["batch", width], T.INT64) for name in ("ids", "position_ids")]
    y = value("y", [None] * (1 if last and last[0].op_type == "Gather" else 2) + [VOCABULARY])
    return model(
        nodes, [*tokens, *inputs], [y, *map(value, outputs)], constants, domains={"com.microsoft": 1}, **options
    )


def _attend(masking, past="k_in", suffix=""):
    def named(names):
        return " ".join(name + suffix if name in made else name for name in names.split())

    made = {"k_out", "kt", "raw", "scaled", "masked", "weights", "context"}
    steps = [
        ("Concat", f"{past} k", "k_out", {"axis": 1}) if past else ("Identity", "k", "k_out", {}),
        ("Transpose", "k_out", "kt", {"perm": [0, 2, 1]}),
        ("MatMul", "x kt", "raw", {}),
        ("Mul", "raw scale", "scaled", {}),
        (*masking, "masked", {}),
        ("Softmax", "masked", "weights", {}),
        ("MatMul", "weights k_out", "context", {}),
    ]
    return [node(op, named(inputs), named(output), **attributes) for op, inputs, output, attributes in steps]


_PAST = value("k_in", ["batch", "old", WIDTH])
_MASK = value("mask", ["batch", "all"], T.INT64)
_WHERE = ("Where", "visible scaled low")
_CAUSAL = [
    node("CumSum", "mask one", "counts"),
    node("Sub", "counts one", "key_at"),
    node("Unsqueeze", "key_at ones", "key_row"),
    node("Unsqueeze", "position_ids twos", "query_column"),
    node("LessOrEqual", "key_row query_column", "visible"),
]
_CAUSAL.insert(0, node("Constant", "", "twos", value_ints=[2]))


def concatenating(**options):
    return _decoder([*_CAUSAL, *_attend(_WHERE)], [_MASK, _PAST], **options)


def with_added_mask():
    """The caller makes the causal mask."""
    return _decoder(_attend(("Add", "scaled mask")), [value("mask", ["batch", "new", "all"]), _PAST])


def with_boolean_mask():
    return _decoder(_attend(_WHERE), [value("visible", ["batch", "new", "all"], T.BOOL), _PAST])


def giving_only_the_last_scores():
    return concatenating(last=[node("Gather", "all minus_one", "y", axis=1)])


def giving_probabilities():
    return concatenating(last=[node("Softmax", "all", "y")])


def merged(with_encoder=False):
    """An If picks the branch that reads the cache. With an encoder, only the first step projects its output."""
    name = "present.encoder" if with_encoder else "unused"
    inputs = [_MASK, value("past.self", ["batch", "old", WIDTH]), value("use_cache", [1], T.BOOL)]
    branches = {}
    for branch, past in (("then", "past.self"), ("else", "")):
        results = [value(f"{each}_{branch}") for each in ("context", "k_out")]
        branches[f"{branch}_branch"] = graph(_attend(_WHERE, past, f"_{branch}"), [], results)
    nodes = [*_CAUSAL, node("If", "use_cache", "context present.self", **branches)]
    if not with_encoder:
        return _decoder(nodes, inputs, ["present.self"])
    inputs += [value(each, ["batch", 1, WIDTH]) for each in ("encoded", "past.encoder")]
    later = graph(
        [node("Identity", "past.encoder", "kept"), node("Neg", "kept", "junk")], [], [value("kept"), value("junk")]
    )
    first = graph(
        [node("Tanh", "encoded", "made"), node("Identity", "made", "copy")], [], [value("made"), value("copy")]
    )
    proto = _decoder(nodes, inputs, ["present.self", name], added="offset")
    proto.graph.node.insert(0, node("If", "use_cache", f"offset {name}", then_branch=later, else_branch=first))
    return proto


def _cache(length):
    return [value(name, ["batch", 1, length, WIDTH]) for name in ("k_in", "v_in")]


def group_query(capacity="old"):
    """With a number for `capacity`, its cache and its mask are static."""
    nodes = [
        node("ReduceSum", "mask ones", "count", keepdims=0),
        node("Sub", "count one", "last_at"),
        node("Cast", "last_at", "last", to=T.INT32),
        node("ReduceMax", "count", "most", keepdims=0),
        node("Cast", "most", "total", to=T.INT32),
        node("GroupQueryAttention", "x k k k_in v_in last total", "context k_out v_out", kv_num_heads=1, **MICROSOFT),
    ]
    mask = _MASK if capacity == "old" else value("mask", ["batch", capacity], T.INT64)
    return _decoder(nodes, [mask, *_cache(capacity)], ["k_out", "v_out"])


def group_query_with_lengths():
    nodes = [node("GroupQueryAttention", "x k k k_in v_in a b", "context k_out v_out", kv_num_heads=1, **MICROSOFT)]
    return _decoder(
        nodes, [value("a", ["batch"], T.INT32), value("b", [], T.INT32), *_cache("old")], ["k_out", "v_out"]
    )


def multi_head():
    nodes = [node("MultiHeadAttention", "x k k - - - k_in v_in", "context k_out v_out", unidirectional=1, **MICROSOFT)]
    return _decoder(nodes, _cache("old"), ["k_out", "v_out"])


def with_packed_cache():
    """com.microsoft's Attention has its keys and values in one tensor, whose batch is its second axis."""
    nodes = [
        node("Constant", "", "qkv", value=const("qkv", np.hstack([np.eye(WIDTH), KEYS, KEYS]), np.float32)),
        node("Constant", "", "bias", value=const("bias", np.zeros(3 * WIDTH), np.float32)),
        node("Attention", "x qkv bias - k_in", "context k_out", unidirectional=1, **MICROSOFT),
    ]
    return _decoder(nodes, [value("k_in", [2, "batch", 1, "old", WIDTH])])


def standard_attention():
    heads = {"q_num_heads": 1, "kv_num_heads": 1}
    nodes = [node("Attention", "x k k - k_in v_in", "context k_out v_out", is_causal=1, **heads)]
    return _decoder(nodes, _cache("old"), ["k_out", "v_out"], opset=23)


def decoder_masked():
    """It takes one token at a time, into a buffer that has room for them all."""
    operands = "x k k - - k_in v_in past_sequence_length"
    nodes = [
        node(
            "DecoderMaskedMultiHeadAttention", operands, "context k_out v_out", past_present_share_buffer=1, **MICROSOFT
        )
    ]
    return _decoder(nodes, [value("past_sequence_length", [1], T.INT32), *_cache("room")], ["k_out", "v_out"])


def taking_embeddings():
    proto = with_added_mask()
    del proto.graph.node[0]
    proto.graph.input[0].CopyFrom(value("word", ["batch", "new", WIDTH]))
    return proto


def write_tokenizer(folder):
    """Its words are t0, t1 and so on. It asks for padding and truncation, which a prompt must not get."""
    padding = {"strategy": {"Fixed": 9}, "direction": "Right", "pad_id": 0, "pad_type_id": 0, "pad_token": "t0"}
    settings = {
        "version": "1.0",
        "added_tokens": [],
        "padding": padding,
        "truncation": {"max_length": 2, "strategy": "LongestFirst", "stride": 0, "direction": "Right"},
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "model": {"type": "WordLevel", "vocab": {f"t{i}": i for i in range(VOCABULARY)}, "unk_token": "t0"},
    }
    (folder / "tokenizer.json").write_text(json.dumps(settings), encoding="utf-8")
