"""Cost rules for element-wise ops. A broadcast operand counts once."""

from dataclasses import replace

from rooflight.analysis.costs.rule import Call, Work, per_element, rule


@rule("""
    Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Floor IsInf IsNaN Log Neg Not Reciprocal Round Sign
    Sin Sinh Sqrt Tan BitwiseNot Add Sub Mul Div Mod Pow And Or Xor BitShift BitwiseAnd BitwiseOr BitwiseXor Equal
    Greater GreaterOrEqual Less LessOrEqual Where Clip Cast Bernoulli Celu Elu Gelu HardSigmoid HardSwish LeakyRelu
    Mish PRelu Relu Selu Shrink Sigmoid Softplus Softsign Swish Tanh ThresholdedRelu QuickGelu ScaledTanh
    ParametricSoftplus Range RandomNormal RandomUniform BlackmanWindow HammingWindow HannWindow MelWeightMatrix
    MurmurHash3 Expm1 Log1p
""")
def one_operation(call: Call) -> Work:
    return per_element(1, call.out_size())


@rule("CastLike")
def cast_like(call: Call) -> Work:
    return replace(one_operation(call), reads={1: 0}, how_bytes="the data and the result; input 1 only gives a type")


@rule("RandomNormalLike RandomUniformLike")
def random_like(call: Call) -> Work:
    return replace(one_operation(call), reads=call.no_reads, how_bytes="the result; the input only gives a shape")


@rule("Sum Max Min Mean DmlFusedSum BiasAdd")
def variadic(call: Call) -> Work:
    last_step = call.kernel.op in ("Mean", "DmlFusedSum")  # a division, or an activation
    return per_element(len(call.kernel.inputs) - 1 + last_step, call.out_size())


@rule("BiasGelu FastGelu")
def bias_gelu(call: Call) -> Work:
    return per_element(1 + call.has(1), call.out_size(), "GELU, after the bias if there is one")


@rule("DmlFusedAdd Affine ImageScaler SwiGLU GeGLU")
def two_operations(call: Call) -> Work:
    return per_element(2, call.out_size(), "two fused steps")


@rule("BiasSplitGelu")
def gated_gelu(call: Call) -> Work:
    return per_element(4, call.out_size(), "two biases, GELU, gate")


@rule("ComplexMul ComplexMulConj")
def complex_product(call: Call) -> Work:
    return per_element(3, call.out_size(), "a multiply and a multiply-add for each part")
