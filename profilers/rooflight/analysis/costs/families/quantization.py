"""Cost rules for quantizing and dequantizing, and for element-wise ops on quantized tensors."""

from rooflight.analysis.costs.rule import Call, Work, per_element, rule


@rule("QuantizeLinear DequantizeLinear")
def requantize(call: Call) -> Work:
    return per_element(1 + call.has(2), call.out_size(), "the scale, and the zero point if there is one")


@rule("DynamicQuantizeLinear")
def dynamic_quantize(call: Call) -> Work:
    return per_element(4, call.size(), "minimum, maximum, scale, zero point")


@rule("DequantizePacked Unpack QLinearSigmoid QLinearLeakyRelu QLinearWhere QLinearConcat MulInteger")
def look_up(call: Call) -> Work:
    return per_element(1, call.out_size())


@rule("Pack")
def pack(call: Call) -> Work:
    return per_element(1, call.size())


@rule("QLinearAdd QLinearMul")
def quantized_pair(call: Call) -> Work:
    return per_element(4, call.out_size(), "a multiply-add for each operand")
