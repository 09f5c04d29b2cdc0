"""The cost rule for a partition, which is a group of nodes that a provider compiled into one kernel.

Its bytes are its inputs, outputs and weights, and its FLOPs are the sum over its nodes.
"""

from rooflight.analysis.costs.context import Context
from rooflight.analysis.costs.families.indexing import gather
from rooflight.analysis.costs.rule import MALFORMED_CALL_ERRORS, PARTITION, RULES, Call, UnknownCostError, Work, rule
from rooflight.records import elements
from rooflight.records.graph import Node
from rooflight.records.kernel import Kernel
from rooflight.records.ops import FOLDABLE_OPS

_PARTIAL_READERS = ("Slice", "Gather", "GatherElements", "GatherND")


@rule(PARTITION)
def partition(call: Call) -> Work:
    nodes = call.context.sources(call.kernel)
    if not nodes:
        raise UnknownCostError("the nodes inside this partition are not known")
    flops: list[int | None] = []
    weights: dict[str, int | None] = {}
    taken: dict[str, int] = {}  # the elements that the nodes read of each tensor
    for node in nodes:
        inner = _as_call(node, call)
        work = _work(inner)
        if work:
            flops.append(work.flops)
        else:
            flops.append(0 if node.op in FOLDABLE_OPS else None)
        for position, tensor in enumerate(inner.kernel.inputs):
            if tensor and tensor.size is not None:
                part = work.reads.get(position) if work and node.op in _PARTIAL_READERS else None
                taken[tensor.name] = taken.get(tensor.name, 0) + (tensor.size if part is None else part)
            if tensor and tensor.constant and tensor.data is None:
                if work:
                    size = work.reads.get(position, tensor.size)
                else:
                    # Without shapes, it is unknown how much of a gathered table is read. Other weights count in full.
                    is_gathered = position == 0 and RULES.get(("", node.op)) is gather
                    size = None if is_gathered else tensor.size
                bits = elements.bits(_as_converted(tensor.dtype, call))
                weights[tensor.name] = None if size is None or bits is None else size * bits // 8
    if None in weights.values():
        raise UnknownCostError("the shapes inside this partition are not known")
    known = None not in flops
    inputs = {position: tensor for position, tensor in enumerate(call.kernel.inputs) if tensor}
    reads = {i: taken[t.name] for i, t in inputs.items() if t.name in taken and taken[t.name] < (t.size or 0)}
    return Work(
        sum(filter(None, flops)) if known else None,
        f"the sum over its {len(nodes):,} nodes" if known else "unknown: some of its nodes lack shapes or a rule",
        "its inputs, its outputs and its nodes' weights; what passes between its nodes is not counted",
        reads | {position: 0 for position, tensor in inputs.items() if tensor.name in weights},
        inner_bytes=sum(filter(None, weights.values())),
    )


def node_flops(kernel: Kernel, context: Context) -> int | None:
    """Returns the FLOPs of a kernel's source nodes at the model's shapes, if all of them are known."""
    try:
        return partition(Call(kernel, context)).flops
    except (UnknownCostError, *MALFORMED_CALL_ERRORS):
        return None


def _as_call(node: Node, outer: Call) -> Call:
    inputs, outputs = (
        tuple(outer.context.tensor(name) if name else None for name in names) for names in (node.inputs, node.outputs)
    )
    kernel = Kernel(
        node.name, node.op, outer.kernel.provider, "kernel", (), node.domain, node.attributes, inputs, outputs
    )
    return Call(kernel, outer.context)


def _work(call: Call) -> Work | None:
    found = RULES.get(("", call.kernel.op)) if call.kernel.op != PARTITION else None
    try:
        return found(call) if found else None
    except UnknownCostError:
        return None


def _as_converted(dtype: str | None, call: Call) -> str | None:
    """Returns a weight's dtype after any conversion, because the run's graph is the model as it was given."""
    if call.kernel.compute_dtype in ("fp16", "bf16") and elements.is_float(dtype):
        return elements.from_spelling(call.kernel.compute_dtype)
    conversion = call.context.run.conversion if call.context.run else None
    return conversion.stored if conversion and conversion.converted_nodes and elements.is_float(dtype) else dtype
