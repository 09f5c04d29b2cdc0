"""fp16 or bf16 weights behind a Cast, for a provider that cannot compute in the type."""

import onnx_ir as ir

from rooflight.models.dtypes.float_storage import store_as_16_bit
from rooflight.models.dtypes.inventory import why_nothing_converted
from rooflight.models.dtypes.messages import ConversionResult
from rooflight.models.dtypes.recipe_steps import RecipeOptions, require_opset, upcast_notes
from rooflight.models.dtypes.retype import retype
from rooflight.models.dtypes.rounding import FLOATS

BF16_CAST_OPSET = 13


def apply(model: ir.Model, options: RecipeOptions) -> ConversionResult:
    name = options.dtype
    notes = require_opset(model, BF16_CAST_OPSET, options) if name == "bf16" else []
    upcast = retype(model, "float32", progress=options.progress).converted
    converted = upcast | store_as_16_bit(model, FLOATS[name], options.nodes_to_convert(model), options.progress)
    if not converted:
        return ConversionResult(0, why_nothing_converted(model, "float weights to convert"))
    notes += upcast_notes(upcast)
    notes.append(f"A runtime may cast the weights to fp32 once, as it loads them. Then {name} saves only file size.")
    return ConversionResult(len(converted), f"{name} weights, computed in fp32", tuple(notes))
