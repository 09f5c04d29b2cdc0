"""The same Transpose in three element types, each from an input to an output.

It moves whole rows and computes nothing, so even a provider with no bf16 or fp8 arithmetic runs it at their width.
"""

import onnx
from onnx import TensorProto

from rooflight_samples.builder import Builder

_TYPES = {"fp32": TensorProto.FLOAT, "bf16": TensorProto.BFLOAT16, "fp8": TensorProto.FLOAT8E4M3FN}
_HEADS, _HEAD_SIZE = 8, 512


def build() -> onnx.ModelProto:
    b = Builder("narrow-io", opset=21)  # the first whose Transpose takes float8
    for name, dtype in _TYPES.items():
        x = b.input(f"x_{name}", ("batch_size", "sequence_length", _HEADS, _HEAD_SIZE), dtype)
        with b.module(name):
            y = b.op("Transpose", x, perm=[0, 2, 1, 3])
        b.output(y, f"y_{name}", ("batch_size", _HEADS, "sequence_length", _HEAD_SIZE), dtype)
    return b.model()
