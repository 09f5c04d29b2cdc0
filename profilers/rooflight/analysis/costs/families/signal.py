"""Cost rules for Fourier transforms, which count as FFTs: 5 N log₂ N FLOPs for N complex points."""

import math

from rooflight.analysis.costs.rule import Call, Work, divide, rule


def _transforms(count: int, points: int) -> Work:
    return Work(round(5 * count * points * math.log2(max(points, 1))), f"{count:,} × 5 N log₂ N, with N = {points:,}")


@rule("DFT")
def fourier(call: Call) -> Work:
    given = call.input(2)
    # The axis was an attribute, 1 by default, before it became an input that defaults to the last.
    default = -2 if call.context.graph.opsets.get("", 20) >= 20 else 1
    axis = int(given.data[0]) if given and given.data else call.attribute("axis", default)
    out = call.out_shape()
    return _transforms(divide(call.out_size(), out[axis] * out[-1]), max(call.shape()[axis], out[axis]))


@rule("STFT")
def short_time_fourier(call: Call) -> Work:
    batch, frames, bins, _ = call.out_shape()
    return _transforms(batch * frames, 2 * (bins - 1) if call.attribute("onesided", 1) else bins)
