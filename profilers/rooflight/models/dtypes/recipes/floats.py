"""fp32, fp16 and bf16: the whole graph in that type."""

from rooflight import units
from rooflight.errors import RooflightError
from rooflight.models.dtypes import narrowing
from rooflight.models.dtypes.census import stored_type
from rooflight.models.dtypes.delicate import delicate_nodes
from rooflight.models.dtypes.draft import Draft
from rooflight.models.dtypes.opset import require_opset
from rooflight.models.dtypes.order import Outcome
from rooflight.models.dtypes.retype import Retyping
from rooflight.models.dtypes.signatures import element_types
from rooflight.models.dtypes.wording import short, tally

_BF16_OPSET, _BF16_CONV_OPSET = 13, 22  # the first in which MatMul takes it, and in which Conv does


def apply(draft: Draft) -> Outcome:
    name, dtype = draft.order.dtype, narrowing.FLOATS[draft.order.dtype]
    if name == "bf16":
        _make_room_for_bf16(draft)
    types = element_types(draft.model)
    others = narrowing.WIDE_FLOATS - {dtype}
    candidates = [node for node in draft.nodes() if any(types.get(each) in others for each in node.input)]
    candidates = [node for node in candidates if node.op_type not in ("Cast", "Shape", "Size")]
    spared = set() if name == "fp32" else delicate_nodes(draft, types)
    retyping = Retyping(draft, types, dtype, spared, draft.order.kv_cache)
    retyping.run()
    if not retyping.converted:
        return Outcome(0, _why_nothing(draft, dtype in types.values(), tally(candidates)))
    left = [node for node in candidates if node.name not in retyping.converted]
    if kept := [node for node in left if node.name in spared]:
        draft.notes.append(f"Kept wide, as they compute sizes, positions, masks or scales: {tally(kept)}.")
    if unable := [node for node in left if node.name not in spared]:
        draft.notes.append(f"Not converted to {name}, which they do not take or may not be handed: {tally(unable)}.")
    if retyping.clamped:
        limit = f"±{narrowing.largest(dtype):.5g}"
        draft.notes.append(f"{units.count(len(retyping.clamped), 'constant')} too large for {name} stopped at {limit}.")
    if draft.input_types:
        draft.notes.append(f"The KV cache's inputs and outputs are {name} too, so that no step has to cast it.")
    return Outcome(len(retyping.converted), _label(name, stored_type(draft)))


def _label(name: str, stored: str | None) -> str:
    if stored == narrowing.FLOATS[name]:
        return f"{name} weights and activations"
    return f"{name} activations" + (f", with most weights still in {short(stored)}" if stored else "")


def _make_room_for_bf16(draft: Draft) -> None:
    convolves = any(node.op_type in ("Conv", "ConvTranspose") for node in draft.nodes())
    try:
        if convolves and (draft.order.max_opset or _BF16_CONV_OPSET) >= _BF16_CONV_OPSET:
            require_opset(draft, _BF16_CONV_OPSET)
    except RooflightError as error:  # the other ops may still convert
        draft.notes.append(str(error))
    require_opset(draft, _BF16_OPSET)


def _why_nothing(draft: Draft, has_it: bool, others: str) -> str:
    name, stored = draft.order.dtype, stored_type(draft)
    if not has_it:
        return f"none of its float ops can be in {name}: {others}" if others else "the model has no float arithmetic"
    if stored and stored not in narrowing.WIDE_FLOATS:
        return f"its floats are already {name}, and its {stored} weights stay quantised"
    return f"the model is already {name}"
