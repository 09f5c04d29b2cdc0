"""Scaled float8 weights behind a DequantizeLinear.

That is as far as a portable graph goes: no MatMul or Conv in ONNX takes float8. Activations stay as they are.
"""

import onnx_ir as ir

from rooflight.models.dtypes.float_storage import FLOAT8_OPS, store_as_float8
from rooflight.models.dtypes.inventory import float_weight_notes, why_nothing_converted
from rooflight.models.dtypes.layers import find_layers
from rooflight.models.dtypes.messages import ConversionResult
from rooflight.models.dtypes.recipe_steps import RecipeOptions, prepare_layers, require_opset
from rooflight.models.dtypes.rounding import FLOATS
from rooflight.models.dtypes.wording import short_name

MIN_OPSET = 19


def apply(model: ir.Model, options: RecipeOptions) -> ConversionResult:
    notes = prepare_layers(model, FLOAT8_OPS, options, ("float32", "float16"))
    if not (layers := find_layers(model, FLOAT8_OPS)):
        return ConversionResult(0, why_nothing_converted(model, "MatMul, Gemm or Conv with a constant weight"))
    notes += require_opset(model, MIN_OPSET, options)
    converted = store_as_float8(model, FLOATS[options.dtype], options.nodes_to_convert(model), options.progress)
    label = f"{options.dtype} weights, computed in {short_name(layers[0].dtype)}: ONNX has no fp8 MatMul or Conv"
    return ConversionResult(converted, label, (*notes, *float_weight_notes(model)))
