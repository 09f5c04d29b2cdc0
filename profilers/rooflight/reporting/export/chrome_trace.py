"""One inference in Chrome's trace format, which Perfetto opens."""

import json
from typing import Any

from rooflight.analysis.results import Analysis, KernelResult
from rooflight.reporting import facts
from rooflight.reporting.charts.timeline import lane_of, starts_ms


def encode(analysis: Analysis) -> bytes:
    """Laid out as the timeline is. A kernel with no time of its own is an instant."""
    lanes = {name: number for number, name in enumerate(dict.fromkeys(map(lane_of, analysis.kernels)), 1)}
    # Whole nanoseconds, as Perfetto has them: otherwise rounding makes neighbours overlap.
    edges_ns = [round(start_ms * 1e6) for start_ms in starts_ms(analysis.kernels)]
    events: list[dict[str, Any]] = [
        {"ph": "M", "pid": 1, "name": "process_name", "args": {"name": facts.title(analysis.run)}}
    ]
    events += [
        {"ph": "M", "pid": 1, "tid": tid, "name": "thread_name", "args": {"name": name}} for name, tid in lanes.items()
    ]
    for result, start_ns, end_ns in zip(analysis.kernels, edges_ns, edges_ns[1:], strict=False):
        extent = (
            {"ph": "i", "s": "t"}
            if result.time_ms is None or not result.counted
            else {"ph": "X", "dur": (end_ns - start_ns) / 1000}
        )
        place = {"pid": 1, "tid": lanes[lane_of(result)], "ts": start_ns / 1000}
        events.append({"name": result.kernel.name, "cat": result.verdict.bound, "args": _args(result)} | place | extent)
    return json.dumps({"traceEvents": events, "displayTimeUnit": "ms"}).encode()


def _args(result: KernelResult) -> dict[str, Any]:
    return {
        "op": result.kernel.op,
        "timing": result.kernel.timing,
        "bytes": result.bytes,
        "flops": result.flops,
        "gbps": result.gbps,
        "bound": result.verdict.bound,
        "efficiency": result.verdict.efficiency,
        "compute_dtype": result.compute_dtype,
        "pattern": result.pattern,
        "source_nodes": result.kernel.source_nodes,
    }
