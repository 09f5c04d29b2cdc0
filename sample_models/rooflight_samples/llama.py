"""The Llama architecture. Each of the two Llama samples supplies its own attention and norm.

Its 80 MB of weights are larger than most caches, so decoding streams them from DRAM as a full-size model does.
"""

from collections.abc import Callable

import onnx

from rooflight_samples.builder import Builder

LAYERS, VOCABULARY, HIDDEN, INTERMEDIATE = 4, 8192, 512, 1408
HEADS, KV_HEADS, HEAD_SIZE = 8, 4, 64
EPSILON = 1e-5
TOKENS = ("batch_size", "sequence_length")

Norm = Callable[[Builder, str, str], str]  # (x, gain) to normalized x
Attend = Callable[[str, str, str, str, str], list[str]]  # (q, k, v, past k, past v) to [context, present k, present v]


def inputs(b: Builder) -> tuple[str, str]:
    mask_shape = ("batch_size", "total_sequence_length")
    int64 = onnx.TensorProto.INT64
    return b.input("input_ids", TOKENS, int64), b.input("attention_mask", mask_shape, int64)


def decoder(b: Builder, ids: str, norm: Norm, attend: Attend) -> onnx.ModelProto:
    def normalized(name: str, x: str) -> str:
        with b.module(name):
            return norm(b, x, b.weight(HIDDEN, scale=0.05, mean=1))

    presents: dict[str, str] = {}
    with b.module("model"):
        with b.module("embed_tokens"):
            x = b.op("Gather", b.weight(VOCABULARY, HIDDEN, scale=1), ids)
        for layer in range(LAYERS):
            with b.module(f"layers.{layer}"):
                attended, key, value = _attention(b, normalized("input_layernorm", x), layer, attend)
                presents |= {f"present.{layer}.key": key, f"present.{layer}.value": value}
                x = b.op("Add", x, attended)
                x = b.op("Add", x, _mlp(b, normalized("post_attention_layernorm", x)))
        x = normalized("norm", x)
    b.output(_linear(b, "lm_head", x, HIDDEN, VOCABULARY), "logits", (*TOKENS, VOCABULARY))
    for name, present in presents.items():
        b.output(present, name, ("batch_size", KV_HEADS, "total_sequence_length", HEAD_SIZE))
    return b.model()


def _attention(b: Builder, x: str, layer: int, attend: Attend) -> tuple[str, str, str]:
    shape = ("batch_size", KV_HEADS, "past_sequence_length", HEAD_SIZE)
    past_key, past_value = (b.input(f"past_key_values.{layer}.{part}", shape) for part in ("key", "value"))
    with b.module("self_attn"):
        q = _linear(b, "q_proj", x, HIDDEN, HEADS * HEAD_SIZE)
        k = _linear(b, "k_proj", x, HIDDEN, KV_HEADS * HEAD_SIZE)
        v = _linear(b, "v_proj", x, HIDDEN, KV_HEADS * HEAD_SIZE)
        context, key, value = attend(q, k, v, past_key, past_value)
        return _linear(b, "o_proj", context, HEADS * HEAD_SIZE, HIDDEN), key, value


def _mlp(b: Builder, x: str) -> str:
    with b.module("mlp"):
        gate = _linear(b, "gate_proj", x, HIDDEN, INTERMEDIATE)
        with b.module("act_fn"):
            gate = b.op("Mul", gate, b.op("Sigmoid", gate))
        gated = b.op("Mul", gate, _linear(b, "up_proj", x, HIDDEN, INTERMEDIATE))
        return _linear(b, "down_proj", gated, INTERMEDIATE, HIDDEN)


def _linear(b: Builder, name: str, x: str, width_in: int, width_out: int) -> str:
    with b.module(name):
        return b.op("MatMul", x, b.weight(width_in, width_out, scale=width_in**-0.5))
