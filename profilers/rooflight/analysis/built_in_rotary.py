"""Rotary embedding inside an attention kernel: an estimate, from replays with it and without it."""

import statistics
from collections.abc import Sequence

from rooflight.analysis.costs.context import Context
from rooflight.analysis.costs.families.attention import built_in_rotary
from rooflight.analysis.costs.families.rotary import ROTARY_STEPS
from rooflight.analysis.costs.rule import Call
from rooflight.analysis.patterns.match import Match
from rooflight.analysis.results import Group, KernelResult, Verdict
from rooflight.analysis.roofline import Roofline, Transfer, billions_per_second
from rooflight.analysis.times import is_plausible_ms
from rooflight.analysis.verdict import judge
from rooflight.records import elements
from rooflight.records.run import RotaryProbe


def estimate_rotary(
    name: str, matches: Sequence[Match], results: Sequence[KernelResult], kernel_ms: float, context: Context
) -> Group:
    """Makes a group with no kernels of its own. Its bytes are those of one pass over the queries and the keys."""
    nodes = {node for match in matches for node in match.nodes}
    time_ms = _extra_ms(nodes, context.run.rotary_probes if context.run else ())
    share = time_ms / kernel_ms if time_ms is not None and kernel_ms else None
    hosts = [result for result in results if _is_host(result) and nodes.intersection(result.kernel.source_nodes)]
    if not context.run or len(hosts) != len(nodes):
        return Group(name, (), time_ms, share, None, None, None, None, Verdict())
    traffic, flops = [], 0
    for host in hosts:
        rotated, table = built_in_rotary(Call(host.kernel, context))
        bits = next((elements.bits(result.dtype) for result in host.kernel.outputs if result), None) or 0
        traffic.append((host.levels[0], (2 * rotated + table) * bits // 8))
        flops += ROTARY_STEPS * rotated
    nbytes, count = sum(moved for _, moved in traffic), len(hosts)
    each = [Transfer(moved // count // count, level) for level, moved in traffic]
    limits = Roofline(context.run.ceilings).limits(each, flops // count, hosts[0].compute_dtype, count)
    verdict = judge(limits, time_ms)
    return Group(
        name,
        (),
        time_ms,
        share,
        nbytes,
        flops,
        billions_per_second(nbytes, time_ms),
        billions_per_second(flops, time_ms),
        verdict,
    )


def _is_host(result: KernelResult) -> bool:
    attends = result.kernel.op == "GroupQueryAttention" and result.kernel.timing != "partition"
    return attends and bool(result.bytes) and result.flops is not None


def _extra_ms(nodes: set[str], probes: Sequence[RotaryProbe]) -> float | None:
    """Unknown unless every node was probed. Like a kernel's time, it counts as zero if it comes out below."""
    by_node: dict[str, float] = {}
    for probe in probes:
        differences = [
            on - off for on, off in zip(probe.with_ms, probe.without_ms, strict=False) if is_plausible_ms(on - off)
        ]
        if differences:
            by_node |= dict.fromkeys(probe.nodes, statistics.median(differences))
    return max(0.0, sum(by_node[node] for node in nodes)) if nodes <= by_node.keys() else None
