"""Static int8: activations get fixed scales, from calibration runs."""

from rooflight import units
from rooflight.models.dtypes.batch_norm import fold_batch_norms
from rooflight.models.dtypes.census import note_floats_left, why_nothing
from rooflight.models.dtypes.draft import Draft
from rooflight.models.dtypes.int8 import quantise_dynamically, style_for
from rooflight.models.dtypes.layers import PRODUCTS, find_layers
from rooflight.models.dtypes.opset import require_opset
from rooflight.models.dtypes.order import Outcome
from rooflight.models.dtypes.qdq import quantise_statically

_OPS = (*PRODUCTS, "Conv")
_OPSET = 13  # the first with a scale for each channel


def apply(draft: Draft) -> Outcome:
    if not find_layers(draft, _OPS):
        return Outcome(0, why_nothing(draft, "MatMul, Gemm or Conv with a constant weight"))
    require_opset(draft, _OPSET)
    fold_batch_norms(draft)
    every = find_layers(draft, _OPS)
    layers = [layer for layer in every if not layer.scope]
    nested = [layer for layer in every if layer.scope and layer.node.op_type in PRODUCTS]
    if not layers and not nested:
        return Outcome(0, "its convolutions all lie inside an If, Loop or Scan, where they cannot be calibrated")
    converted = quantise_statically(draft, layers) if layers else 0
    if nested:
        quantise_dynamically(draft, nested)
        products = units.count(len(nested), "matrix product")
        draft.notes.append(f"Nothing can be calibrated inside an If, Loop or Scan, so {products} there went dynamic.")
    note_floats_left(draft)
    kind = "static int8 (QDQ)" if layers else "dynamic int8 matrix products"
    return Outcome(converted + len(nested), f"{kind}: uint8 activations, {style_for(draft).words}")
