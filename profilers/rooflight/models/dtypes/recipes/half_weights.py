"""fp16 or bf16 weights behind a Cast: the nearest thing, where the provider cannot compute in the type."""

from rooflight.models.dtypes import narrowing
from rooflight.models.dtypes.census import floats_left, why_nothing
from rooflight.models.dtypes.draft import Draft
from rooflight.models.dtypes.opset import require_opset
from rooflight.models.dtypes.order import Outcome
from rooflight.models.dtypes.retype import widen
from rooflight.records.elements import ELEMENTS

_BF16_CAST_OPSET = 13


def apply(draft: Draft) -> Outcome:
    name, dtype = draft.order.dtype, narrowing.FLOATS[draft.order.dtype]
    if name == "bf16":
        require_opset(draft, _BF16_CAST_OPSET)
    converted = widen(draft)
    for tensor, was, readers in draft.tracked(floats_left(draft)):
        stored = draft.derive(tensor.name, dtype, narrowing.rounded(draft.read(tensor.name), dtype))
        restored = draft.compute(tensor.name, "Cast", [stored], to=ELEMENTS[was].onnx)
        for node in readers:
            node.input[:] = [restored if each == tensor.name else each for each in node.input]
            converted.add(node.name)
    if not converted:
        return Outcome(0, why_nothing(draft, "weights to narrow"))
    draft.notes.append(f"A runtime may widen the weights once, as it loads them. Then {name} saves only file size.")
    return Outcome(len(converted), f"{name} weights, computed in fp32")
