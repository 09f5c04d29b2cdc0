"""Rotary embedding as one op, on the queries of a 7B model. At 2,048 tokens it reads 34 MB and writes as much."""

import onnx

from rooflight_samples import rotary
from rooflight_samples.builder import MICROSOFT, Builder

HEAD_SIZE = 128
SHAPE = ("batch_size", 32, "sequence_length", HEAD_SIZE)


def inputs(b: Builder) -> tuple[str, str]:
    return b.input("query", SHAPE), b.input("position_ids", ("batch_size", "sequence_length"), onnx.TensorProto.INT64)


def build() -> onnx.ModelProto:
    b = Builder("rope-fused")
    with b.module("model/rotary_emb"):
        # OpenVINO fails if `interleaved` is left at its default.
        rotated = b.op("RotaryEmbedding", *inputs(b), *rotary.tables(b, HEAD_SIZE), domain=MICROSOFT, interleaved=0)
    b.output(rotated, "rotated", SHAPE)
    return b.model()
