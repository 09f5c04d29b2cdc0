"""Reads kernels from an ONNX Runtime profile that was recorded elsewhere."""

import re
import statistics
from collections import Counter, defaultdict
from itertools import pairwise

import msgspec
from msgspec.structs import replace

from rooflight.backends.importing.recording import Recording
from rooflight.backends.onnxruntime.trace.device_events import join_device_events, unattached_device_kernels
from rooflight.backends.onnxruntime.trace.events import KERNEL_SUFFIX, Event, Inference, Trace, group_by_inference
from rooflight.backends.onnxruntime.trace.json_events import read_events
from rooflight.backends.onnxruntime.trace.kernels import build_kernels
from rooflight.backends.registry import find_provider, is_fallback_provider, provider_name_for
from rooflight.errors import RooflightError
from rooflight.records.diagnostics import Diagnostic, diagnostic
from rooflight.records.kernel import Kernel, Timing
from rooflight.records.ops import PARTITION_DOMAIN
from rooflight.records.run import Startup

_NODE_SUFFIXES = (KERNEL_SUFFIX, "_fence_before", "_fence_after")
# These providers leave a node's results in host memory, so its work is done when it returns.
_SYNCHRONOUS_PROVIDER = re.compile(
    r"(?i)(Dnnl|MKLDNN|Xnnpack|ACL|ArmNN|Nuphar|NGRAPH|Tvm|CoreML|Nnapi|QNN|SNPE|VitisAI|VSINPU|Rknpu|Azure)"
    r"ExecutionProvider"
)
# The op type of a partition is made up by its provider, and is numbered. No ONNX op has such a number.
_PARTITION_OP = re.compile(r".*_\d+|\d+")


def recognises(text: str) -> bool:
    return re.match(r"\s*[\[{]", text) is not None or f'{KERNEL_SUFFIX}"' in text[:10_000]


def read(text: str, name: str) -> Recording:
    events, truncated = read_events(text, name)
    unmatched = join_device_events(events)
    trace = _split_inferences(events)
    kept, warnings = _select_inferences(trace, name)
    if unread := [event.name for event in events if event.cat == "Node" and not event.name.endswith(_NODE_SUFFIXES)]:
        template = "Node events whose names do not end in {suffix} are left out: {count}, such as '{example}'."
        warnings.append(
            diagnostic("trace-events-unread", template, suffix=KERNEL_SUFFIX, count=len(unread), example=unread[0])
        )
    if truncated or trace.truncated:
        warnings.append(
            diagnostic("trace-truncated", "The trace is truncated, so its last run is left out or incomplete.")
        )
    try:
        kernels = _drop_host_times([_mark_partition(kernel) for kernel in build_kernels(kept, _placement)])
    except msgspec.DecodeError as error:
        raise RooflightError(
            "trace-shapes-damaged",
            "{file} is damaged: a node's shapes are unreadable ({cause}). Record it again.",
            file=name,
            cause=error,
        ) from error
    device = next((kernel.provider for kernel in kernels if not is_fallback_provider(kernel.provider)), "unknown")
    kernels += unattached_device_kernels(unmatched, trace.inferences or kept, kept, device)
    return Recording("ONNX Runtime", kernels, warnings, Startup(trace.load_ms, trace.compile_ms))


def _split_inferences(events: list[Event]) -> Trace:
    for event in events:
        if event.is_node and event.name == KERNEL_SUFFIX:  # older runtimes write only the suffix for a nameless node
            event.name = f"{event.args.op_name}_{event.args.node_index or event.args.graph_index}{KERNEL_SUFFIX}"
    # The runtime writes an event when it ends, but other tools sort them by their start.
    events = sorted(events, key=lambda event: (event.ts + event.dur, event.cat == "Session"))
    trace = group_by_inference(events)
    if any(later.start_us < earlier.start_us + earlier.duration_us for earlier, later in pairwise(trace.inferences)):
        by_thread = defaultdict(list)  # several threads shared the session
        for event in events:
            by_thread[event.tid].append(event)
        trace.inferences = [
            inference for each in by_thread.values() for inference in group_by_inference(each).inferences
        ]
    trace.inferences.sort(key=lambda inference: inference.start_us)
    return trace


def _select_inferences(trace: Trace, name: str) -> tuple[list[Inference], list[Diagnostic]]:
    """Returns the runs to take samples from: those after the first that have the most common ops and shapes."""
    recorded = [inference for inference in trace.inferences if inference.nodes]  # a captured graph's replays have none
    if not recorded and trace.unfinished:
        start_us = min(event.ts for event in trace.unfinished)
        warning = diagnostic("trace-no-complete-run", "The trace holds no complete run, so ops may be missing.")
        return [Inference(start_us, 0, trace.unfinished)], [warning]
    if not recorded:
        raise RooflightError(
            "trace-no-node-events",
            "{file} holds none of ONNX Runtime's node events. Set enable_profiling in the session's options, "
            "run the model, and import the file that session.end_profiling() names.",
            file=name,
        )
    warm = recorded[1:] or recorded
    signatures = [hash(tuple(sorted(map(_name_and_shapes, inference.nodes)))) for inference in warm]
    most_common = Counter(reversed(signatures)).most_common(1)[0][0]
    kept = [inference for inference, signature in zip(warm, signatures, strict=True) if signature == most_common]
    traced_ms = statistics.median(inference.duration_us for inference in kept) / 1000
    warnings = [
        diagnostic(
            "trace-includes-overhead",
            "Host times include the profiler's overhead. Latency is unknown; a traced run took {traced_ms:ms}.",
            traced_ms=traced_ms,
        )
    ]
    if len(recorded) == 1:
        warnings.append(
            diagnostic(
                "trace-single-run",
                "The trace has ops for only one run, so their times include warm-up. Record several runs.",
            )
        )
    if len(kept) < len(warm):
        warnings.append(
            diagnostic(
                "trace-shapes-differ",
                "Shapes differ between runs. Only the most common are shown: {kept} of {total} runs.",
                kept=len(kept),
                total=len(warm),
            )
        )
    return kept, warnings


def _name_and_shapes(event: Event) -> tuple[str, bytes, bytes]:
    return event.name, bytes(event.args.input_type_shape), bytes(event.args.output_type_shape)


def _placement(ort_name: str) -> tuple[str, Timing]:
    if _SYNCHRONOUS_PROVIDER.fullmatch(ort_name):
        return provider_name_for(ort_name), "kernel"
    try:
        return provider_name_for(ort_name), find_provider(ort_name).timing
    except RooflightError:
        return ort_name or "unknown", "host"


def _mark_partition(kernel: Kernel) -> Kernel:
    """The runtime names a compiled partition after its provider and its op type."""
    is_compiled = _PARTITION_OP.fullmatch(kernel.op) or f"ExecutionProvider_{kernel.op}_" in kernel.name
    if is_fallback_provider(kernel.provider) or not (is_compiled or kernel.timing == "partition"):
        return kernel
    return replace(kernel, domain=PARTITION_DOMAIN, timing="partition" if kernel.timing == "kernel" else kernel.timing)


def _drop_host_times(kernels: list[Kernel]) -> list[Kernel]:
    """Drops a provider's host times if it also has device times, as a copy's wait would count other work twice."""
    timed = {kernel.provider for kernel in kernels if kernel.timing == "device"}
    note = "the trace has no device event for it"
    return [replace(k, samples_ms=(), note=note) if k.timing == "host" and k.provider in timed else k for k in kernels]
