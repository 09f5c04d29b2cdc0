"""Cost rules for convolutions in any layout.

All count as direct convolutions: multiply-adds with padding are included, and Winograd's savings are not.
"""

import math
from dataclasses import replace

from rooflight.analysis.costs.rule import Call, UnknownCostError, Work, divide, dot_products, rule


def convolve(call: Call, taps: int, extra: int) -> Work:
    """Counts `taps` multiply-adds for each result. A stride longer than the window skips part of the input."""
    work = dot_products(call.out_size(), taps, extra)
    window, strides = call.attribute("kernel_shape", ()), call.attribute("strides", ())
    steps = [(size, stride) for size, stride in zip(window, strides, strict=False) if stride > size]
    if not steps:
        return work
    touched = call.size() * math.prod(size for size, _ in steps) // math.prod(stride for _, stride in steps)
    return replace(work, reads={0: touched}, how_bytes="each operand once, minus the input that the stride skips")


def _taps(call: Call, position: int) -> int:
    """Counts the weights of one filter, that is, of one index of the weight's first axis."""
    if not call.kernel.operands_complete and not (
        call.has(position) and len(call.shape(position)) == len(call.shape())
    ):
        raise UnknownCostError("the trace leaves out its weights; open it together with the model")
    return divide(call.size(position), call.shape(position)[0])


def _fused_steps(call: Call) -> int:
    """Counts the fused steps on each result: a bias, a residual sum and an activation."""
    activation = "activation" in call.kernel.attributes or call.kernel.op.startswith("DmlFused")
    return call.has(2) + call.has(3) + activation


@rule("Conv FusedConv NhwcConv NhwcFusedConv DmlFusedConv")
def convolution(call: Call) -> Work:
    return convolve(call, _taps(call, 1), _fused_steps(call))


@rule("ConvInteger")
def integer_convolution(call: Call) -> Work:
    return convolve(call, _taps(call, 1), 0)


@rule("QLinearConv")
def quantized_convolution(call: Call) -> Work:
    return convolve(call, _taps(call, 3), 1 + call.has(8))


@rule("ConvTranspose DmlFusedConvTranspose")
def transposed_convolution(call: Call) -> Work:
    return convolve_transposed(call, _taps(call, 1), _fused_steps(call))


@rule("ConvTransposeWithDynamicPads")
def transposed_convolution_with_pads(call: Call) -> Work:
    """Input 2 is the pads, and input 3 the bias."""
    return convolve_transposed(call, _taps(call, 1), call.has(3))


@rule("QLinearConvTranspose")
def quantized_transposed_convolution(call: Call) -> Work:
    return convolve_transposed(call, _taps(call, 3), 1 + call.has(8))


def convolve_transposed(call: Call, taps: int, extra: int) -> Work:
    """Counts a transposed convolution, which adds each input element into `taps` results."""
    how = f"2 × {call.size():,} input elements × {taps:,} multiply-adds" + (
        f", and {extra:d} per result" if extra else ""
    )
    return Work(2 * call.size() * taps + extra * call.out_size(), how)


@rule("DeformConv")
def deformable_convolution(call: Call) -> Work:
    work = dot_products(call.out_size(), _taps(call, 1), call.has(3))
    samples = divide(call.out_size(), call.shape(1)[0]) * call.shape(0)[1] * math.prod(call.shape(1)[2:])
    return Work((work.flops or 0) + 8 * samples, f"{work.how_flops}, and 8 × {samples:,} bilinear samples")


@rule("CausalConvWithState")
def causal_convolution(call: Call) -> Work:
    return dot_products(call.out_size(), _taps(call, 1), call.has(2) + (call.attribute("activation", "none") != "none"))
