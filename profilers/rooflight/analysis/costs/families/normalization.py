"""Cost rules for softmax and normalization. Each counts one pass over its data, however many the kernel makes."""

from dataclasses import replace

from rooflight.analysis.costs.rule import Call, Work, per_element, rule

SOFTMAX_STEPS = 5
_LAYER_NORM_STEPS = 7


@rule("Softmax LogSoftmax SoftmaxCrossEntropyLoss QLinearSoftmax")
def softmax(call: Call) -> Work:
    return per_element(SOFTMAX_STEPS, call.size(), "maximum, subtract, exp, sum, divide")


@rule("BiasSoftmax")
def bias_softmax(call: Call) -> Work:
    return per_element(SOFTMAX_STEPS + 1, call.size(), "bias and softmax")


@rule("""
    LayerNormalization InstanceNormalization GroupNormalization GroupNorm DmlFusedInstanceNormalization
    MeanVarianceNormalization DmlFusedMeanVarianceNormalization
""")
def layer_norm(call: Call) -> Work:
    if "MeanVariance" in call.kernel.op:
        return per_element(_LAYER_NORM_STEPS - 2, call.size(), "mean, subtract, square, sum, divide")
    return per_element(_LAYER_NORM_STEPS, call.size(), "mean, subtract, square, sum, divide, scale, shift")


@rule("RMSNormalization SimplifiedLayerNormalization")
def rms_norm(call: Call) -> Work:
    return per_element(4, call.size(), "square, sum, divide, scale")


@rule("SkipLayerNormalization SkipGroupNorm")
def skip_norm(call: Call) -> Work:
    return per_element(_LAYER_NORM_STEPS + 1 + call.has(4), call.size(), "the sums, then the norm")


@rule("SkipSimplifiedLayerNormalization")
def skip_rms_norm(call: Call) -> Work:
    return per_element(5 + call.has(3), call.size(), "the sums, then square, sum, divide, scale")


@rule("EmbedLayerNormalization QEmbedLayerNormalization")
def embed_norm(call: Call) -> Work:
    tables = [i for i in (2, 3, 4) if call.has(i)]
    return replace(
        per_element(_LAYER_NORM_STEPS + len(tables) - 1, call.out_size(), "the sums, then the norm"),
        reads={i: min(call.size(i), call.out_size()) for i in tables},
        how_bytes="the rows picked from each embedding table, and the other operands in full",
    )


@rule("BatchNormalization DmlFusedBatchNormalization")
def batch_norm(call: Call) -> Work:
    if call.attribute("training_mode", 0):
        return layer_norm(call)
    return per_element(2 + call.kernel.op.startswith("DmlFused"), call.size(), "a multiply-add, and any activation")


@rule("LpNormalization Normalizer")
def lp_norm(call: Call) -> Work:
    return per_element(3, call.size(), "power, sum, divide")


@rule("LRN")
def local_response_norm(call: Call) -> Work:
    return per_element(call.attribute("size") + 4, call.size(), "square, the window's sum, scale, power, divide")
