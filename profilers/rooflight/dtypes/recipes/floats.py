"""fp32, fp16 and bf16: the whole graph in that type."""

from rooflight.dtypes import narrowing
from rooflight.dtypes.delicate import delicate_nodes
from rooflight.dtypes.draft import Draft
from rooflight.dtypes.order import Outcome
from rooflight.dtypes.retype import Retyping
from rooflight.dtypes.signatures import element_types


def apply(draft: Draft) -> Outcome:
    name, dtype = draft.order.dtype, narrowing.FLOATS[draft.order.dtype]
    types = element_types(draft.model)
    spared = set() if dtype == "float32" else delicate_nodes(draft, types)
    retyping = Retyping(draft, types, dtype, spared, draft.order.kv_cache)
    retyping.run()
    if not retyping.converted:
        return Outcome(0, f"the model is already {name}")
    return Outcome(len(retyping.converted), f"{name} weights and activations")
