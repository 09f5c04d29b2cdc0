"""Matrix products with blocks of 4-bit weights. Activations stay in fp32 or fp16."""

import onnx_ir as ir

from rooflight.models.dtypes.int4 import BLOCK_SIZE, quantize_int4
from rooflight.models.dtypes.inventory import float_weight_notes, why_nothing_converted
from rooflight.models.dtypes.layers import find_layers
from rooflight.models.dtypes.messages import ConversionResult
from rooflight.models.dtypes.recipe_steps import RecipeOptions, prepare_layers
from rooflight.models.dtypes.wording import short_name
from rooflight.records.ops import LINEAR_OPS


def apply(model: ir.Model, options: RecipeOptions) -> ConversionResult:
    notes = prepare_layers(model, LINEAR_OPS, options, ("float32", "float16"))
    if not (layers := find_layers(model, LINEAR_OPS)):
        needed = "MatMul or Gemm with a constant weight, which alone have int4 kernels"
        return ConversionResult(0, why_nothing_converted(model, needed))
    converted = quantize_int4(model, options.nodes_to_convert(model), options.progress)
    label = f"int4 weights in blocks of {BLOCK_SIZE}, with {short_name(layers[0].dtype)} activations"
    return ConversionResult(converted, label, (*notes, *float_weight_notes(model)))
