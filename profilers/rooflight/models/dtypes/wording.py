"""Phrases that the recipes' notes share."""

from collections import Counter
from collections.abc import Iterable

import onnx

_SHORT = {"float64": "fp64", "float32": "fp32", "float16": "fp16", "bfloat16": "bf16"}


def tally(nodes: Iterable[onnx.NodeProto]) -> str:
    """Like "53 Conv, 1 Gemm"."""
    return ", ".join(f"{number:,} {op}" for op, number in Counter(node.op_type for node in nodes).most_common(4))


def short(dtype: str) -> str:
    return _SHORT.get(dtype, dtype)
