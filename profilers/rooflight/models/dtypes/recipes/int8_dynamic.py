"""int8 matrix products whose activations are scaled afresh in every run. Convolutions get slower that way, and stay."""

from rooflight.models.dtypes.census import note_floats_left, why_nothing
from rooflight.models.dtypes.draft import Draft
from rooflight.models.dtypes.int8 import quantise_dynamically, style_for
from rooflight.models.dtypes.layers import PRODUCTS, find_layers
from rooflight.models.dtypes.opset import require_opset
from rooflight.models.dtypes.order import Outcome

_OPSET = 11


def apply(draft: Draft) -> Outcome:
    if not find_layers(draft, PRODUCTS):
        return Outcome(0, why_nothing(draft, "MatMul or Gemm with a constant weight"))
    require_opset(draft, _OPSET)
    layers = find_layers(draft, PRODUCTS)
    quantise_dynamically(draft, layers)
    note_floats_left(draft)
    if any(node.op_type == "Conv" for node in draft.nodes()):
        draft.notes.append("Convolutions are slower in dynamic int8 than in floats: choose int8 to quantise them.")
    return Outcome(len(layers), f"dynamic int8 matrix products: uint8 activations, {style_for(draft).words}")
