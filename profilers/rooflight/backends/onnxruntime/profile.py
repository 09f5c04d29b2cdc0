"""Observes a workload on a synchronous ONNX Runtime provider, through its trace."""

from pathlib import Path
from typing import Literal

from rooflight import limits
from rooflight.backends.context import Workload
from rooflight.backends.observation import Observation, busy_warnings, outputs_file, provider_info
from rooflight.backends.onnxruntime.trace.device_events import join_device_events, loose_kernels
from rooflight.backends.onnxruntime.trace.events import decode_events, parse_trace, split
from rooflight.backends.onnxruntime.trace.kernels import Placement, build_kernels, calibrate
from rooflight.backends.registry import our_name
from rooflight.execution.worker.job import Json
from rooflight.execution.worker.target import CPU
from rooflight.measure.ceilings.probes import chain
from rooflight.models.describe import describe
from rooflight.models.skeleton import read_skeleton
from rooflight.models.weights import weight_bytes
from rooflight.records.kernel import Tensor, Timing
from rooflight.records.run import Startup

_CHAIN_NODES = 150
_LIGHT_BYTES = 256 << 20  # of weights
_EVENT_BUDGET = 100_000  # each takes about a kilobyte of memory and of disk
_TOO_LONG = (
    f"One inference makes more events than ONNX Runtime can record (about {limits.TRACE_EVENTS:,}), so the time of "
    "each op is unknown. Give inputs that make fewer Loop trips."
)


def observe(work: Workload) -> Observation:
    return traced(work, _placement, "structure")[0]


def traced(
    work: Workload, placement: Placement, executed: Literal["structure", "whole"] | None, timed: bool = True
) -> tuple[Observation, Json]:
    """Also gives the worker's own result. `executed` says how much of the executed graph it is to write out."""
    chain_path = work.runner.folder() / "chain.onnx"
    chain_path.write_bytes(chain("Neg", _CHAIN_NODES, [1]).SerializeToString())
    nodes = work.model.graph.nodes
    loops = any(node.bodies and node.op != "If" for node in nodes)
    outputs = outputs_file(work) if timed else None
    request = {
        "work": work.as_json(),
        "runs": work.spec.runs,
        "timed": timed,
        "executed": executed,
        "nodes": None if loops else max(1, len(nodes)),
        "may_load_twice": timed and not loops and _is_light(work),
        "event_budget": _EVENT_BUDGET,
        "chain": str(chain_path),
        "save_to": outputs and str(outputs),
    }
    reply = work.runner.run("rooflight.backends.onnxruntime.tasks:profile", request, work.target)
    result = reply.result

    work.runner.control.report("Reading the trace")
    calibration = parse_trace(Path(result["calibration"]["trace"]).read_bytes())
    events = decode_events(Path(result["trace"]).read_bytes())
    loose = [] if work.target.name == CPU else join_device_events(events)
    trace = split(events)
    kept = [trace.inferences[index] for index in result["counted"] if -index <= len(trace.inferences)]
    kernels = build_kernels(
        kept,
        placement,
        describe(read_skeleton(Path(result["executed"]))) if executed else None,
        [Tensor(info.name, info.dtype, info.shape) for info in work.plan.infos if _is_plain(work, info.name)],
        calibrate(calibration.inferences[2:], result["calibration"]["untraced_ms"]),
    )
    seen = Observation(
        provider_info(work, result),
        tuple(result["latencies_ms"]),
        (*kernels, *loose_kernels(loose, trace.inferences, kept, work.provider.name)),
        Startup(trace.load_ms, trace.compile_ms, result["first_run_ms"]),
        result["one_session_bytes"] or reply.peak_memory_bytes,
        outputs,
        (*busy_warnings(reply), *([] if trace.inferences else [_TOO_LONG])),
    )
    return seen, result


def _placement(ort_name: str) -> tuple[str, Timing]:
    return our_name(ort_name), "kernel"


def _is_light(work: Workload) -> bool:
    """Whether a second session costs too little memory and time to matter."""
    return work.target.name == CPU and not work.spec.memory_limit_gb and weight_bytes(work.model.proto) < _LIGHT_BYTES


def _is_plain(work: Workload, name: str) -> bool:
    """Whether the input reaches the kernels as planned: a shared cache grows, and a conversion may retype it."""
    shared = work.spec.share_kv and name in work.plan.cache_pairs
    return work.model.graph.value(name).kind == "tensor" and not shared and work.spec.dtype == "as-is"
