"""The same rotary embedding as `rope-fused`, unfused into seven passes over the data."""

import onnx

from rooflight_samples import rotary
from rooflight_samples.builder import Builder
from rooflight_samples.rope_fused import HEAD_SIZE, SHAPE, inputs


def build() -> onnx.ModelProto:
    b = Builder("rope-decomposed")
    query, positions = inputs(b)
    with b.module("model/rotary_emb"):
        rotated = rotary.rotate(b, query, *rotary.look_up(b, positions, HEAD_SIZE), HEAD_SIZE)
    b.output(rotated, "rotated", SHAPE)
    return b.model()
