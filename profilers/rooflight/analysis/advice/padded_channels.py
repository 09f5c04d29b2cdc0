"""Kernels whose channels the runtime pads to a whole block, so that much of their work is on zeros."""

from collections.abc import Iterator

from rooflight import units
from rooflight.analysis.advice.finding import Finding, finding, kernels_take, timed_kernels
from rooflight.analysis.costs.context import Context
from rooflight.analysis.padding import padding_of
from rooflight.analysis.results import Analysis, KernelResult
from rooflight.records.kernel import ASCEND_DOMAIN

_MIN_PADDING_SHARE = 0.2  # of a kernel's arithmetic


def find(analysis: Analysis) -> Iterator[Finding]:
    members = [result for result in timed_kernels(analysis) if _padding_share(result) >= _MIN_PADDING_SHARE]
    if not members:
        return
    worst = max(members, key=_wasted_ms)
    padding = padding_of(worst.kernel, Context(analysis.run))
    assert padding
    declared, executed = ("×".join(map(str, shape)) for shape in padding)
    padded = "weights" if worst.kernel.op.endswith("Conv") or worst.kernel.domain == ASCEND_DOMAIN else "results"
    needed, done = (
        sum(each or 0 for each in flops) for flops in zip(*((r.flops, r.executed_flops) for r in members), strict=True)
    )
    text = (
        f"{kernels_take(analysis, members)} doing {units.flops(done)} where the model needs "
        f"{units.flops(needed)}, because the runtime pads channels to whole blocks: {padded} of {declared} run as "
        f"{executed}. Channel counts that are multiples of the block waste nothing. Below the optimisation level "
        "'all' there is no padding, but every convolution loses its blocked layout too, so measure it."
    )
    gain_ms = sum(map(_wasted_ms, members))
    settings = {"optimization": "extended"}
    yield finding(
        analysis, "padded-channels", "Channels are padded with zeros", text, gain_ms, members, settings=settings
    )


def _padding_share(result: KernelResult) -> float:
    return 1 - result.flops / result.executed_flops if result.flops and result.executed_flops else 0


def _wasted_ms(result: KernelResult) -> float:
    return (result.time_ms or 0) * _padding_share(result)
