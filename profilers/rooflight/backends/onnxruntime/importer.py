"""An ONNX Runtime profile, as kernels."""

import re
import statistics
from collections import Counter, defaultdict
from itertools import pairwise

import msgspec
from msgspec.structs import replace

from rooflight import units
from rooflight.backends.importing.recording import Recording
from rooflight.backends.onnxruntime.trace.device_events import join_device_events, loose_kernels
from rooflight.backends.onnxruntime.trace.events import KERNEL_SUFFIX, Event, Inference, Trace, split
from rooflight.backends.onnxruntime.trace.json_events import read_events
from rooflight.backends.onnxruntime.trace.kernels import build_kernels
from rooflight.backends.registry import find_provider, our_name
from rooflight.errors import RooflightError
from rooflight.records.kernel import Kernel, Timing
from rooflight.records.run import Startup


def recognises(text: str) -> bool:
    return re.match(r"\s*[\[{]", text) is not None or f'{KERNEL_SUFFIX}"' in text[:10_000]


def read(text: str, name: str) -> Recording:
    events, cut_short = read_events(text, name)
    loose = join_device_events(events)
    trace = _split(events)
    kept, warnings = _choose(trace, name)
    if cut_short or trace.truncated:
        warnings.append("The trace is truncated. What it holds of its last, unfinished run is left out or incomplete.")
    try:
        kernels = _without_host_times(build_kernels(kept, _placement))
    except msgspec.DecodeError as error:
        raise RooflightError(
            f"{name} is damaged: a node's shapes are unreadable ({error}). Record it again."
        ) from error
    device = next((kernel.provider for kernel in kernels if kernel.provider != "cpu"), "unknown")
    kernels += loose_kernels(loose, trace.inferences or kept, kept, device)
    return Recording("ONNX Runtime", kernels, warnings, Startup(trace.load_ms, trace.compile_ms))


def _split(events: list[Event]) -> Trace:
    for event in events:
        if event.is_node and event.name == KERNEL_SUFFIX:  # older runtimes leave a nameless node so
            event.name = f"{event.args.op_name}_{event.args.node_index or event.args.graph_index}{KERNEL_SUFFIX}"
    # The runtime writes an event when it ends, but other tools sort them by their start.
    events = sorted(events, key=lambda event: (event.ts + event.dur, event.cat == "Session"))
    trace = split(events)
    if any(later.start_us < earlier.start_us + earlier.duration_us for earlier, later in pairwise(trace.inferences)):
        by_thread = defaultdict(list)  # several threads shared the session
        for event in events:
            by_thread[event.tid].append(event)
        trace.inferences = [inference for each in by_thread.values() for inference in split(each).inferences]
    trace.inferences.sort(key=lambda inference: inference.start_us)
    return trace


def _choose(trace: Trace, name: str) -> tuple[list[Inference], list[str]]:
    """The runs to take samples from: not the first, and only those that did the same work."""
    recorded = [inference for inference in trace.inferences if inference.nodes]  # a captured graph's replays have none
    if not recorded and trace.unfinished:
        start_us = min(event.ts for event in trace.unfinished)
        return [Inference(start_us, 0, trace.unfinished)], ["The trace holds no whole run, so ops may be missing."]
    if not recorded:
        raise RooflightError(
            f"{name} holds none of ONNX Runtime's node events. Set enable_profiling in the session's options, "
            "run the model, and import the file that session.end_profiling() names."
        )
    warm = recorded[1:] or recorded
    works = [hash(tuple(sorted(map(_work, inference.nodes)))) for inference in warm]
    commonest = Counter(reversed(works)).most_common(1)[0][0]
    kept = [inference for inference, work in zip(warm, works, strict=True) if work == commonest]
    traced_ms = statistics.median(inference.duration_us for inference in kept) / 1000
    warnings = [
        f"Host times include the tracer's own cost. Latency is unknown; a traced run took {units.ms(traced_ms)}."
    ]
    if len(recorded) == 1:
        warnings.append("The trace has ops for only one run, so their times include warm-up. Record several runs.")
    if len(kept) < len(warm):
        warnings.append(f"Shapes differ between runs. Only the commonest are shown: {len(kept)} of {len(warm)} runs.")
    return kept, warnings


def _work(event: Event) -> tuple[str, bytes, bytes]:
    return event.name, bytes(event.args.input_type_shape), bytes(event.args.output_type_shape)


def _placement(ort_name: str) -> tuple[str, Timing]:
    try:
        return our_name(ort_name), find_provider(ort_name).timing
    except RooflightError:
        return ort_name or "unknown", "host"


def _without_host_times(kernels: list[Kernel]) -> list[Kernel]:
    """Beside device times, a copy's host time would count the work that it waits for twice."""
    timed = {kernel.provider for kernel in kernels if kernel.timing == "device"}
    note = "the trace has no device event for it"
    return [replace(k, samples_ms=(), note=note) if k.timing == "host" and k.provider in timed else k for k in kernels]
