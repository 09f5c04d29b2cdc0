"""Dynamic int8: matrix products whose activations get new scales in every run. Convolutions stay in floats."""

import onnx_ir as ir

from rooflight.models.dtypes.int8 import quantize_dynamic
from rooflight.models.dtypes.inventory import float_weight_notes, why_nothing_converted
from rooflight.models.dtypes.layers import find_layers
from rooflight.models.dtypes.messages import ConversionResult
from rooflight.models.dtypes.recipe_steps import RecipeOptions, prepare_layers, require_opset
from rooflight.records.ops import LINEAR_OPS

MIN_OPSET = 11


def apply(model: ir.Model, options: RecipeOptions) -> ConversionResult:
    notes = prepare_layers(model, LINEAR_OPS, options)
    if not find_layers(model, LINEAR_OPS):
        return ConversionResult(0, why_nothing_converted(model, "MatMul or Gemm with a constant weight"))
    notes += require_opset(model, MIN_OPSET, options)
    converted = quantize_dynamic(model, options.int8_scheme, options.nodes_to_convert(model), options.progress)
    notes += float_weight_notes(model)
    if any(node.op_type == "Conv" for node in model.graph.all_nodes()):
        notes.append("Convolutions are slower in dynamic int8 than in floats: choose int8 to quantize them.")
    label = f"dynamic int8 matrix products: uint8 activations, {options.int8_scheme.description}"
    return ConversionResult(converted, label, tuple(notes))
