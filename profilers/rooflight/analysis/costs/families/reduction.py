"""Cost rules for reductions, scans, searches and pooling."""

import math

from rooflight.analysis.costs.rule import Call, Work, per_element, rule


@rule("""
    ReduceSum ReduceMean ReduceMax ReduceMin ReduceProd ReduceLogSum ReduceSumInteger QLinearReduceMean ArgMax ArgMin
    Hardmax CumSum CumProd NonZero Unique TopK IsAllFinite GlobalAveragePool GlobalMaxPool QLinearGlobalAveragePool
""")
def one_pass(call: Call) -> Work:
    """Counts one FLOP per element, because a search or a selection can be done in linear time."""
    return per_element(1, call.size())


@rule("ReduceL1 ReduceL2 ReduceSumSquare ReduceLogSumExp GlobalLpPool LogCumSumExp Multinomial")
def map_and_sum(call: Call) -> Work:
    return per_element(2, call.size(), "a function of each, and the sum")


@rule("MaxPool AveragePool LpPool NhwcMaxPool MaxpoolWithMask QLinearAveragePool")
def pool(call: Call) -> Work:
    steps = 2 if call.kernel.op == "LpPool" else 1
    if "kernel_shape" not in call.kernel.attributes:
        return per_element(steps, call.size(), "a lower bound, as the window was not recorded")
    window = math.prod(call.attribute("kernel_shape"))
    return per_element(steps * window, call.out_size(), f"a window of {window}")


@rule("NonMaxSuppression")
def suppression(call: Call) -> Work:
    how = "a lower bound: how many boxes are compared depends on the scores"
    return Work(call.size(1), f"1 × {call.size(1):,} scores; {how}", f"the scores and the result; {how}", {0: 0})
