"""Scaled float8 weights behind a DequantizeLinear.

That is as far as a portable graph goes: no MatMul or Conv in ONNX takes float8. Activations stay as they are.
"""

from rooflight.models.dtypes import narrowing
from rooflight.models.dtypes.census import note_floats_left, why_nothing
from rooflight.models.dtypes.draft import Draft
from rooflight.models.dtypes.layers import PRODUCTS, dequantised, find_layers, scaled
from rooflight.models.dtypes.opset import require_opset
from rooflight.models.dtypes.order import Outcome
from rooflight.models.dtypes.wording import short

_OPS = (*PRODUCTS, "Conv", "ConvTranspose")
_TAKES = ("float32", "float16")
_OPSET = 19


def apply(draft: Draft) -> Outcome:
    if not find_layers(draft, _OPS, _TAKES):
        return Outcome(0, why_nothing(draft, "MatMul, Gemm or Conv with a constant weight"))
    require_opset(draft, _OPSET)
    dtype, layers = narrowing.FLOATS[draft.order.dtype], find_layers(draft, _OPS, _TAKES)
    made: dict[str, str] = {}
    for node, _, name, wide, axis in draft.tracked(layers):
        if name not in made:
            # An fp16 scale underflows unless it is large, and any float8 is as exact near 1 as near its limit.
            weight, scales = scaled(draft.read(name), axis, narrowing.largest(dtype) if wide == "float32" else 128)
            made[name] = dequantised(draft, name, weight.astype(dtype), scales.astype(wide), axis)
        node.input[1] = made[name]
    note_floats_left(draft)
    computed = short(layers[0].dtype)
    return Outcome(len(layers), f"{draft.order.dtype} weights, computed in {computed}: ONNX has no fp8 MatMul or Conv")
