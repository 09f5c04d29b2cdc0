"""Finds a kernel's cost rule, and converts the rule's element counts to bytes."""

from collections.abc import Mapping, Sequence

from rooflight.analysis.costs import families
from rooflight.analysis.costs.context import Context
from rooflight.analysis.costs.cost import Cost
from rooflight.analysis.costs.rule import MALFORMED_CALL_ERRORS, PARTITION, RULES, Call, Rule, UnknownCostError, Work
from rooflight.records import elements
from rooflight.records.kernel import ASCEND_DOMAIN, OPENVINO_DOMAIN, Kernel, Tensor
from rooflight.records.ops import LAYER_DOMAIN, PARTITION_DOMAIN

families.load()

# An op in any other domain is a custom op, which may have only its name in common with a standard one.
_KNOWN_DOMAINS = {
    "",
    "ai.onnx",
    "ai.onnx.ml",
    "ai.onnx.preview",
    "com.ms.internal.nhwc",
    OPENVINO_DOMAIN,
    ASCEND_DOMAIN,
}
_MAX_COUNT = 10**30  # far above any real kernel's bytes or FLOPs, and low enough that rates do not overflow


def rule_for(kernel: Kernel) -> Rule | None:
    if kernel.timing == "partition" or kernel.domain in (PARTITION_DOMAIN, LAYER_DOMAIN):
        return RULES["", PARTITION]
    known = kernel.domain in _KNOWN_DOMAINS or kernel.domain.startswith("com.microsoft")
    return RULES.get((kernel.domain, kernel.op)) or (RULES.get(("", kernel.op)) if known else None)


def cost_of(kernel: Kernel, context: Context | None = None) -> Cost:
    """Returns the cost of one call. It never raises: what cannot be calculated is unknown, with the reason."""
    try:
        if not kernel.inputs and not kernel.outputs:
            raise UnknownCostError("its operands were not recorded")
        return _in_bytes(kernel, (rule_for(kernel) or _no_rule)(Call(kernel, context or Context())))
    except UnknownCostError as error:
        reason = f"unknown: {error}"
    except MALFORMED_CALL_ERRORS:
        reason = f"unknown: its shapes or attributes do not fit {kernel.op}"
    return Cost((None,) * len(kernel.inputs), (None,) * len(kernel.outputs), None, reason, reason)


def _no_rule(call: Call) -> Work:
    return Work(
        None, f"unknown: there is no rule for {call.kernel.op}", weights_missing=not call.kernel.operands_complete
    )


def _in_bytes(kernel: Kernel, work: Work) -> Cost:
    reads, writes = _bytes(kernel.inputs, work.reads), _bytes(kernel.outputs, work.writes)
    if not all(
        isinstance(n, int) and 0 <= n < _MAX_COUNT
        for n in (*reads, *writes, work.flops, work.inner_bytes)
        if n is not None
    ):
        raise ValueError
    how_bytes = work.how_bytes
    if work.weights_missing:
        reads, writes = (None,) * len(reads), writes if reads else (None,) * len(writes)
        how_bytes = "unknown: the trace leaves out its weights; open it together with the model"
    elif None in reads or None in writes:
        how_bytes = "unknown: an operand's shape or element size is not known"
    return Cost(reads, writes, work.flops, how_bytes, work.how_flops, work.aliases, work.inner_bytes)


def _bytes(operands: Sequence[Tensor | None], touched: Mapping[int, int | None]) -> tuple[int | None, ...]:
    counts: list[int | None] = []
    counted: set[str] = set()
    for position, tensor in enumerate(operands):
        if tensor is None or tensor.name in counted:  # Mul(x, x) reads x once
            counts.append(0)
            continue
        size, bits = touched.get(position, tensor.size), elements.bits(tensor.dtype)
        if size == 0:
            counts.append(0)
        elif size is None or bits is None:
            counts.append(None)
        else:
            counts.append((size * bits + 7) // 8)  # 4-bit elements round up to a whole byte
        if tensor.name and position not in touched:
            counted.add(tensor.name)
    return tuple(counts)
