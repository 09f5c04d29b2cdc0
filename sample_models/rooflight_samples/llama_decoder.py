"""A Llama decoder that uses only standard ops, as PyTorch exports it."""

from functools import partial

import numpy as np
import onnx

from rooflight_samples import llama, rotary
from rooflight_samples.builder import Builder
from rooflight_samples.llama import HEAD_SIZE, HEADS, KV_HEADS


def build() -> onnx.ModelProto:
    b = Builder("llama-decoder")
    ids, mask = llama.inputs(b)
    positions = b.input("position_ids", llama.TOKENS, onnx.TensorProto.INT64)
    with b.module("model"):
        bias = _causal_bias(b, ids, mask)
        with b.module("rotary_emb"):
            cos, sin = rotary.look_up(b, positions, HEAD_SIZE)
    return llama.decoder(b, ids, _rms_norm, partial(_attend, b, cos, sin, bias))


def _causal_bias(b: Builder, ids: str, mask: str) -> str:
    """Builds a [batch, 1, new, total] bias that is zero where a token may attend, and the lowest float elsewhere."""
    new, total = (b.op("Gather", b.op("Shape", each), b.scalar(1)) for each in (ids, mask))
    keys = b.op("Range", b.scalar(0), total, b.scalar(1))
    queries = b.op("Unsqueeze", b.op("Range", b.op("Sub", total, new), total, b.scalar(1)), b.ints(1))
    real = b.op("Cast", b.op("Unsqueeze", mask, b.ints(1, 2)), to=onnx.TensorProto.BOOL)
    visible = b.op("And", b.op("LessOrEqual", keys, queries), real)
    return b.op("Where", visible, b.scalar(0.0), b.scalar(float(np.finfo(np.float32).min)))


def _rms_norm(b: Builder, x: str, gain: str) -> str:
    mean_square = b.op("ReduceMean", b.op("Pow", x, b.scalar(2.0)), axes=[-1])
    root = b.op("Sqrt", b.op("Add", mean_square, b.scalar(llama.EPSILON)))
    return b.op("Mul", gain, b.op("Mul", x, b.op("Div", b.scalar(1.0), root)))


def _attend(b: Builder, cos: str, sin: str, bias: str, q: str, k: str, v: str, past_k: str, past_v: str) -> list[str]:
    q = rotary.rotate(b, _split_heads(b, q, HEADS), cos, sin, HEAD_SIZE)
    k = rotary.rotate(b, _split_heads(b, k, KV_HEADS), cos, sin, HEAD_SIZE)
    keys = b.op("Concat", past_k, k, axis=-2)
    values = b.op("Concat", past_v, _split_heads(b, v, KV_HEADS), axis=-2)
    scores = b.op("MatMul", q, b.op("Transpose", _repeat_heads(b, keys), perm=[0, 1, 3, 2]))
    weights = b.op("Softmax", b.op("Add", b.op("Mul", scores, b.scalar(HEAD_SIZE**-0.5)), bias), axis=-1)
    context = b.op("Transpose", b.op("MatMul", weights, _repeat_heads(b, values)), perm=[0, 2, 1, 3])
    return [b.op("Reshape", context, b.ints(0, 0, HEADS * HEAD_SIZE)), keys, values]


def _split_heads(b: Builder, x: str, heads: int) -> str:
    return b.op("Transpose", b.op("Reshape", x, b.ints(0, 0, heads, HEAD_SIZE)), perm=[0, 2, 1, 3])


def _repeat_heads(b: Builder, x: str) -> str:
    repeated = b.op("Expand", b.op("Unsqueeze", x, b.ints(2)), b.ints(1, 1, HEADS // KV_HEADS, 1, 1))
    return b.op("Reshape", repeated, b.ints(0, HEADS, -1, HEAD_SIZE))
