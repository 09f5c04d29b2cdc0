"""Convolutions in any layout, counted as direct ones: taps that fall on padding count, Winograd's savings don't."""

import math
from dataclasses import replace

from rooflight.analysis.costs.rule import Call, UnknownCostError, Work, per, products, rule


def convolve(call: Call, taps: int, extra: int) -> Work:
    """`taps` multiply-adds for each result. A stride longer than the window skips part of the input."""
    work = products(call.out_size(), taps, extra)
    window, strides = call.attribute("kernel_shape", ()), call.attribute("strides", ())
    steps = [(size, stride) for size, stride in zip(window, strides, strict=False) if stride > size]
    if not steps:
        return work
    touched = call.size() * math.prod(size for size, _ in steps) // math.prod(stride for _, stride in steps)
    return replace(work, reads={0: touched}, how_bytes="each operand once, less the input that the stride skips")


def _taps(call: Call, position: int) -> int:
    """The weights for each index of their first axis."""
    if not call.kernel.operands_complete and not (
        call.has(position) and len(call.shape(position)) == len(call.shape())
    ):
        raise UnknownCostError("the trace leaves out its weights; open it together with the model")
    return per(call.size(position), call.shape(position)[0])


def _extra(call: Call) -> int:
    """Bias, a residual sum and an activation."""
    activation = "activation" in call.kernel.attributes or call.kernel.op.startswith("DmlFused")
    return call.has(2) + call.has(3) + activation


@rule("Conv FusedConv NhwcConv NhwcFusedConv DmlFusedConv")
def convolution(call: Call) -> Work:
    return convolve(call, _taps(call, 1), _extra(call))


@rule("ConvInteger")
def integer_convolution(call: Call) -> Work:
    return convolve(call, _taps(call, 1), 0)


@rule("QLinearConv")
def quantized_convolution(call: Call) -> Work:
    return convolve(call, _taps(call, 3), 1 + call.has(8))


@rule("ConvTranspose DmlFusedConvTranspose ConvTransposeWithDynamicPads QLinearConvTranspose")
def transposed_convolution(call: Call) -> Work:
    quantized = call.kernel.op == "QLinearConvTranspose"
    return spread(call, _taps(call, 3 if quantized else 1), 1 + call.has(8) if quantized else call.has(2))


def spread(call: Call, taps: int, extra: int) -> Work:
    """A transposed convolution adds each input element into `taps` results."""
    how = f"2 × {call.size():,} input elements × {taps:,} multiply-adds" + f", and {extra:d} a result" * bool(extra)
    return Work(2 * call.size() * taps + extra * call.out_size(), how)


@rule("DeformConv")
def deformable_convolution(call: Call) -> Work:
    work = products(call.out_size(), _taps(call, 1), call.has(3))
    samples = per(call.out_size(), call.shape(1)[0]) * call.shape(0)[1] * math.prod(call.shape(1)[2:])
    return Work((work.flops or 0) + 8 * samples, f"{work.how_flops}, and 8 × {samples:,} bilinear samples")


@rule("CausalConvWithState")
def causal_convolution(call: Call) -> Work:
    return products(call.out_size(), _taps(call, 1), call.has(2) + (call.attribute("activation", "none") != "none"))
