"""Joins a trace's device events to the nodes that launched them.

CUDA writes each GPU kernel just after its node. OpenVINO's plug-in writes the layers inside a partition. WebGPU
writes its programs at the end, on a clock of its own.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence

from rooflight.backends.onnxruntime.trace.events import KERNEL_SUFFIX, Event, Inference
from rooflight.records.kernel import OPENVINO_DOMAIN, Kernel

_LAYER_PREFIX = "OV::"


def join_device_events(events: Sequence[Event]) -> list[Event]:
    """Sets `device_us` on the node events, and returns the device events that belong to no node."""
    calls: dict[str, list[Event]] = defaultdict(list)
    for event in sorted((event for event in events if event.is_node), key=lambda event: event.ts):
        calls[event.name].append(event)
    programs: dict[str, list[Event]] = defaultdict(list)
    unmatched, previous = [], None
    for event in events:
        if event.is_node or event.cat == "Session":
            previous = event if event.is_node else None
        elif event.cat == "Api" and "&" in event.name:
            programs[event.name.rsplit("&", 2)[0] + KERNEL_SUFFIX].append(event)
        elif event.cat == "Kernel":
            if not event.name.startswith(_LAYER_PREFIX) and (parent := _find_launching_node(event, previous, calls)):
                _add_device_time(parent, event)
            elif event.args.ov_status in ("", "EXECUTED"):
                unmatched.append(event)
    for name, launched in programs.items():
        _distribute_programs(launched, calls[name])
    return unmatched


def unattached_device_kernels(
    unmatched: Sequence[Event], inferences: Sequence[Inference], kept: Sequence[Inference], provider: str
) -> list[Kernel]:
    """Builds kernels for OpenVINO's layers and for GPU kernels that name no node, from the `kept` inferences."""
    starts = [inference.start_us for inference in inferences]
    numbers = {inference.start_us: number for number, inference in enumerate(kept)}
    times_ms: dict[tuple[str, str, str], list[float]] = defaultdict(lambda: [0.0] * len(kept))
    for event in unmatched:
        index = bisect_right(starts, event.ts) - 1
        if index >= 0 and starts[index] in numbers:
            key = (event.name, event.args.ov_node_type, event.args.parent_ort_event_name)
            times_ms[key][numbers[starts[index]]] += event.dur / 1000
    return [
        Kernel(
            name.removeprefix(_LAYER_PREFIX),
            layer_type or "DeviceKernel",
            provider,
            "device",
            tuple(samples),
            OPENVINO_DOMAIN if layer_type else "",
            operands_complete=False,
            resolution_ms=0.001,
            partition=parent.removesuffix(KERNEL_SUFFIX) or None,
        )
        for (name, layer_type, parent), samples in times_ms.items()
    ]


def _find_launching_node(event: Event, previous: Event | None, calls: dict[str, list[Event]]) -> Event | None:
    parent = event.args.parent_name
    if previous and (previous.name == parent if parent else previous.args.op_name == event.args.op_name):
        return previous
    index = bisect_right(calls[parent], event.ts, key=lambda call: call.ts)
    return calls[parent][index - 1] if index else None


def _distribute_programs(programs: list[Event], calls: list[Event]) -> None:
    """Gives each call an equal number of programs, counted from the end. Any left over belong to warm-up."""
    if calls:
        per_call = max(1, len(programs) // len(calls))
        for index, program in enumerate(reversed(programs[-per_call * len(calls) :])):
            _add_device_time(calls[-1 - index // per_call], program)


def _add_device_time(node: Event, event: Event) -> None:
    node.device_us = (node.device_us or 0) + event.dur
