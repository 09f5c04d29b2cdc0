"""An op that takes much of the time while far below its roof: the kernel is the limit, not the machine."""

from collections.abc import Iterator

from rooflight import units
from rooflight.analysis.advice.finding import Finding, cost_in_words, finding, measured
from rooflight.analysis.costs.precision import conversion_step
from rooflight.analysis.groups import group_by
from rooflight.analysis.results import FAR_BELOW_ROOF, Analysis
from rooflight.analysis.verdict import roof_ms


def find(analysis: Analysis) -> Iterator[Finding]:
    """Against a cache's roof most element-wise kernels look poor, as FLOPs miss what an exp really costs.

    So a kernel is only held to the bandwidth of DRAM, wherever its data is.
    """
    dram_gbps = analysis.run.ceilings.dram_gbps
    gains_ms: dict[int, float] = {}
    for result in measured(analysis):
        if result.verdict.bound in ("bandwidth", "compute") and not conversion_step(result.kernel):
            from_dram_ms = (result.bytes or 0) / dram_gbps / 1e6 if dram_gbps and dram_gbps > 0 else 0
            fair_ms = max(roof_ms(result.verdict), from_dram_ms) / FAR_BELOW_ROOF
            if result.time_ms and result.time_ms > fair_ms:
                gains_ms[result.index] = result.time_ms - fair_ms
    for group in group_by(analysis, "op", gains_ms):
        text = (
            f"{units.count(len(group.kernels), f'{group.name} kernel')}: {cost_in_words(group)} at "
            f"{units.percent(group.verdict.efficiency)} of the {group.verdict.bound} roof. The kernel is the limit, "
            "not the machine: try another provider or spelling of the op, or report it with a reproducer. "
            "The gain is that of reaching half the roof."
        )
        gain_ms = sum(gains_ms[index] for index in group.kernels)
        yield finding(analysis, "below-roof", f"{group.name} is far below its roof", text, gain_ms, group.kernels)
