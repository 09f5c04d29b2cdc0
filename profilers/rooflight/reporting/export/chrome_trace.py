"""Exports one inference in Chrome's trace format, which Perfetto opens."""

import json
from typing import Any

from rooflight.analysis.results import Analysis
from rooflight.reporting import facts
from rooflight.reporting.charts.timeline import lane_of, starts_ms
from rooflight.reporting.kernel_rows import kernel_row

# The keys of the kernel row that Perfetto shows when a span is selected.
_ARGS = {
    "op",
    "timing",
    "bytes",
    "flops",
    "gbps",
    "bound",
    "slow_kernel",
    "evidence",
    "efficiency",
    "compute_dtype",
    "pattern",
    "source_nodes",
    "label",
    "module",
    "source",
}


def encode(analysis: Analysis) -> bytes:
    """Lays the kernels out as the timeline chart does. A kernel with no time of its own becomes an instant event."""
    lanes = {name: number for number, name in enumerate(dict.fromkeys(map(lane_of, analysis.kernels)), 1)}
    # Perfetto keeps whole nanoseconds. Rounding the edges here stops its own rounding from making neighbours overlap.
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
        args = {key: value for key, value in kernel_row(analysis, result).items() if key in _ARGS}
        events.append({"name": result.kernel.name, "cat": result.verdict.category, "args": args} | place | extent)
    return json.dumps({"traceEvents": events, "displayTimeUnit": "ms"}).encode()
