"""Static int8: activations get fixed scales, from calibration runs."""

import onnx_ir as ir

from rooflight import units
from rooflight.models.dtypes.batch_norm import fold_batch_norms
from rooflight.models.dtypes.calibration import check_finite
from rooflight.models.dtypes.int8 import quantize_dynamic
from rooflight.models.dtypes.inventory import float_weight_notes, why_nothing_converted
from rooflight.models.dtypes.layers import find_layers
from rooflight.models.dtypes.messages import ConversionResult
from rooflight.models.dtypes.qdq import MIN_OPSET, STATIC_OPS, activations_to_calibrate, quantize_static
from rooflight.models.dtypes.recipe_steps import RecipeOptions, prepare_layers, require_opset


def apply(model: ir.Model, options: RecipeOptions) -> ConversionResult:
    scheme = options.int8_scheme
    notes = prepare_layers(model, STATIC_OPS, options)
    if not find_layers(model, STATIC_OPS):
        return ConversionResult(0, why_nothing_converted(model, "MatMul, Gemm or Conv with a constant weight"))
    notes += require_opset(model, MIN_OPSET, options)
    fold_batch_norms(model)
    static = 0
    if activations := activations_to_calibrate(model, scheme):
        ranges = check_finite(options.calibrate(model, activations))
        static = quantize_static(model, ranges, scheme, options.nodes_to_convert(model), options.progress)
        notes.append(options.calibration_note)
    # The matrix products that still have float weights are those in subgraphs.
    if dynamic := quantize_dynamic(model, scheme, options.nodes_to_convert(model), options.progress):
        products = units.count(dynamic, "matrix product")
        notes.append(f"Nothing can be calibrated inside an If, Loop or Scan, so {products} there went to dynamic int8.")
    if not static and not dynamic:
        return ConversionResult(
            0, "its convolutions are all inside an If, Loop or Scan, where they cannot be calibrated"
        )
    kind = "static int8 (QDQ)" if static else "dynamic int8 matrix products"
    label = f"{kind}: uint8 activations, {scheme.description}"
    return ConversionResult(static + dynamic, label, (*notes, *float_weight_notes(model)))
