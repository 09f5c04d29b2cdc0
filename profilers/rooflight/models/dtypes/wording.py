"""Phrases that the recipes' labels and notes share."""

from collections import Counter
from collections.abc import Iterable

import onnx_ir as ir

_SHORT_NAMES = {"float64": "fp64", "float32": "fp32", "float16": "fp16", "bfloat16": "bf16"}


def count_by_op(nodes: Iterable[ir.Node]) -> str:
    """Counts the four most common ops, as in "53 Conv, 1 Gemm"."""
    return ", ".join(f"{number:,} {op}" for op, number in Counter(node.op_type for node in nodes).most_common(4))


def short_name(dtype: str) -> str:
    return _SHORT_NAMES.get(dtype, dtype)
