"""The cost rule for fused rotary embedding."""

import math

from rooflight.analysis.costs.rule import Call, Work, divide, rule
from rooflight.records import elements

ROTARY_STEPS = 3  # x·cos + x'·sin


@rule("RotaryEmbedding")
def rotary_embedding(call: Call) -> Work:
    """ONNX and ONNX Runtime order this op's inputs differently. In both, cos and sin are the other float inputs."""
    data = call.shape(0)
    tables = [i for i, t in enumerate(call.kernel.inputs) if i and t and elements.is_float(t.dtype)]
    tokens, half = data[-2], call.shape(tables[0])[-1]
    heads = call.attribute("num_heads", 0)
    width = data[3] if len(data) == 4 else divide(data[2], heads) if heads else 2 * half
    rotated = divide(call.size(), width) * min(width, call.attribute("rotary_embedding_dim", 0) or width)
    # A 2-D table is indexed by position, and at best all sequences share its rows. Any other is read in full.
    rows = {
        i: min(tokens, call.shape(i)[0]) if len(call.shape(i)) == 2 else math.prod(call.shape(i)[:-1]) for i in tables
    }
    return Work(
        ROTARY_STEPS * rotated,
        f"{ROTARY_STEPS} × {rotated:,} rotated elements (a multiply and a multiply-add)",
        f"the data read and written once, and {rows[tables[0]]:,} rows of cos and of sin",
        {i: count * half for i, count in rows.items()},
    )
