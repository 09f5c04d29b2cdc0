"""Cost rules for matrix products.

The inner dimension comes from the activations, so it is known even when a trace omits the weights.
"""

import math
from dataclasses import replace

from rooflight.analysis.costs.rule import Call, UnknownCostError, Work, divide, dot_products, rule


def inner_dimension(call: Call) -> int:
    """Returns the inner dimension K, whether or not the first operand is transposed."""
    left, out = call.shape(0), call.out_shape()
    if len(left) < 2 or len(out) < len(left):  # one side is a vector
        return left[-1]
    if call.attribute("transBatchA", 0):
        return left[0] if call.attribute("transA", 0) else left[-1]
    return left[-1] if left[-2] == out[-2] else left[-2]


def _has_activation(call: Call) -> bool:
    return "activation" in call.kernel.attributes or call.kernel.op.startswith("DmlFused")


@rule("MatMul FusedMatMul TransposeMatMul FusedMatMulActivation DmlFusedMatMul MatMulInteger16")
def matmul(call: Call) -> Work:
    return replace(
        dot_products(call.out_size(), inner_dimension(call), _has_activation(call)),
        weights_missing=call.is_missing_inputs(2),
    )


@rule("Gemm FusedGemm DmlFusedGemm GemmFloat8 GemmFastGelu")
def gemm(call: Call) -> Work:
    lacks_weight = call.is_missing_inputs(2) or (call.is_missing_inputs(3) and _may_be_addend(call))
    has_addend = call.has(1) if lacks_weight else call.has(2)
    extra = has_addend + (_has_activation(call) or call.kernel.op == "GemmFastGelu")
    return replace(dot_products(call.out_size(), inner_dimension(call), extra), weights_missing=lacks_weight)


def _may_be_addend(call: Call) -> bool:
    """Tells whether the second of two listed operands may be C, because B was pre-packed."""
    return call.size(1) != inner_dimension(call) * call.out_shape()[-1] or call.shape(1) == call.out_shape()


@rule("MatMulInteger")
def integer_matmul(call: Call) -> Work:
    return replace(dot_products(call.out_size(), call.shape(0)[-1]), weights_missing=not call.kernel.operands_complete)


@rule("QLinearMatMul QGemm MatMulIntegerToFloat DynamicQuantizeMatMul")
def scaled_integer_matmul(call: Call) -> Work:
    bias = {"QGemm": 6, "MatMulIntegerToFloat": 6, "DynamicQuantizeMatMul": 4}.get(call.kernel.op)
    extra = 1 + (bias is not None and call.has(bias))
    return replace(
        dot_products(call.out_size(), inner_dimension(call), extra), weights_missing=not call.kernel.operands_complete
    )


@rule("MatMulNBits MatMulBnb4 MatMulFpQ4")
def packed_matmul(call: Call) -> Work:
    return replace(
        dot_products(call.out_size(), call.shape(0)[-1], call.has(5)),
        how_bytes="the activations, the weights as they are packed, and their scales",
        weights_missing=not call.kernel.operands_complete,
    )


@rule("CDist")
def distances(call: Call) -> Work:
    return dot_products(call.out_size(), call.shape(0)[-1], 2)


@rule("Det Inverse")
def factorisation(call: Call) -> Work:
    thirds = 2 if call.kernel.op == "Det" else 6
    return Work(thirds * call.size() * call.shape()[-1] // 3, f"{thirds}/3 × n³ per matrix, by LU factorisation")


@rule("MoE QMoE")
def mixture_of_experts(call: Call) -> Work:
    """Counts the lower bound, in which all tokens choose the same experts, because routing is not recorded."""
    if not call.kernel.operands_complete:
        raise UnknownCostError("the trace leaves out the experts' weights")
    tokens, experts = call.shape(1)
    chosen = min(call.attribute("k", 1), experts)
    packing = 8 // call.attribute("expert_weight_bits", 4) if call.kernel.op == "QMoE" else 1
    matrices = (2, 5, 8) if call.kernel.op == "QMoE" else (2, 4, 6)
    weights = packing * sum(divide(call.size(i), experts) for i in matrices if call.has(i))
    stacked = [i for i in range(2, len(call.kernel.inputs)) if call.has(i) and call.shape(i)[:1] == (experts,)]
    return Work(
        2 * tokens * chosen * weights,
        f"2 × {tokens:,} tokens × {chosen} experts × {weights:,} weights",
        f"the activations and the weights of {chosen} of {experts} experts: a lower bound, as routing is not recorded",
        {i: divide(call.size(i), experts) * chosen for i in stacked},
    )


@rule("GroupedMatMul")
def grouped_matmul(call: Call) -> Work:
    groups, chosen = call.shape(1)[0], call.input(2)
    used = len(set(chosen.data)) if chosen and chosen.data else min(groups, call.shape(2)[-1], call.size(2))
    return replace(
        dot_products(call.out_size(), call.shape(0)[-1], call.has(3)),
        reads={i: divide(call.size(i), groups) * used for i in (1, 3) if call.has(i)},
        how_bytes=f"the activations and the weights of {used} of {groups} groups: a lower bound for the groups chosen",
    )


@rule("Einsum")
def einsum(call: Call) -> Work:
    """Contracts the operands from left to right, as ONNX Runtime does."""
    left, arrow, result = call.attribute("equation").replace(" ", "").partition("->")
    terms = [_index_sizes(term, call.shape(i)) for i, term in enumerate(left.split(","))]
    sizes = {label: max(term.get(label, 0) for term in terms) for term in terms for label in term}
    kept = set(_index_sizes(result, call.out_shape())) if arrow else {x for x in sizes if left.count(x) <= 1}
    if len(terms) == 1:
        return Work(math.prod(sizes.values()) if set(sizes) - kept else 0, "1 for each element summed")
    flops, held = 0, set(terms[0])
    for step, term in enumerate(terms[1:], 2):
        both = held | set(term)
        held = both & kept.union(*terms[step:])
        flops += math.prod(sizes[label] for label in both) * (2 if held != both else 1)
    return Work(flops, "a multiply, and an add where an index is summed, for each combination of a pair's indices")


def _index_sizes(term: str, shape: tuple[int, ...]) -> dict[str, int]:
    """Returns the size of each index. Those under an ellipsis are numbered from the right, as in broadcasting."""
    before, _, after = term.partition("...")
    hidden = [f"#{n}" for n in range(len(shape) - len(before) - len(after), 0, -1)]
    return dict(zip([*before, *hidden, *after], shape, strict=True))
