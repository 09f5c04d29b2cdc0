"""Profiles a model on ONNX Runtime, through its trace."""

import json
from contextlib import suppress
from typing import Literal, NamedTuple

from onnx import parser

from rooflight import limits
from rooflight.backends.context import ExecutionContext
from rooflight.backends.observation import Observation, busy_warnings, memory_record, provider_info
from rooflight.backends.onnxruntime.names import CPU
from rooflight.backends.onnxruntime.tasks import Profile, Profiled
from rooflight.backends.onnxruntime.trace.device_events import join_device_events, loose_kernels
from rooflight.backends.onnxruntime.trace.events import Trace, decode_events, parse_trace, split
from rooflight.backends.onnxruntime.trace.kernels import build_kernels, calibrate
from rooflight.backends.onnxruntime.trace.memory_events import read_arena
from rooflight.backends.options import option_warnings
from rooflight.backends.registry import our_name
from rooflight.errors import RooflightError
from rooflight.execution.worker.memory_use import FirstRun, MeasureMemory
from rooflight.execution.worker.session import SessionInfo
from rooflight.models.describe import describe
from rooflight.models.prepared import PreparedModel
from rooflight.models.skeleton import read_skeleton
from rooflight.models.weights import weight_bytes
from rooflight.records.diagnostics import diagnostic
from rooflight.records.kernel import Kernel, Tensor, Timing
from rooflight.records.run import Startup
from rooflight.store import cache

_CHAIN_NODES = 150
_MAX_BYTES_TO_LOAD_TWICE = 256 << 20  # of weights
_EVENT_BUDGET = 100_000  # each takes about a kilobyte of memory and of disk
_TOO_MANY_EVENTS = diagnostic(
    "too-many-events",
    "One inference makes more events than ONNX Runtime can record (about {limit:count}), so the time of each op is "
    "unknown. Give inputs that make fewer Loop trips.",
    limit=limits.TRACE_EVENTS,
)


def observe(prepared: PreparedModel, context: ExecutionContext, keep_outputs: bool) -> Observation:
    return trace_model(prepared, context, "structure", keep_outputs=keep_outputs)[0]


def trace_model(
    prepared: PreparedModel,
    context: ExecutionContext,
    executed: Literal["structure", "whole"] | None,
    timed: bool = True,
    keep_outputs: bool = False,
) -> tuple[Observation, Profiled]:
    """Also gives the worker's own result. `executed` says how much of the executed graph to write out."""
    chain = context.new_folder() / "chain.onnx"
    chain.write_bytes(_calibration_chain())
    nodes = prepared.model.graph.nodes
    has_loops = any(node.bodies and node.op != "If" for node in nodes)
    task = Profile(
        session=context.session_for(prepared),
        runs=context.spec.runs,
        timed=timed,
        executed=executed,
        nodes=None if has_loops else max(1, len(nodes)),
        load_twice=timed and _is_cheap_to_load(prepared, context),
        event_budget=_EVENT_BUDGET,
        chain=chain,
        keep_outputs=keep_outputs,
    )
    reply = context.run(task)
    result = reply.result
    first, peak_bytes = result.first_run, result.plain_peak_bytes
    if timed and executed and peak_bytes is None:
        with suppress(RooflightError):  # At a limit or a full disk, the run keeps the traced figures, and says so.
            first, peak_bytes = _plain_memory(prepared, context, result.info)
    context.control.report("Reading the trace")
    trace, kernels = _read_trace(result, prepared, context)
    observation = Observation(
        provider_info(context, result.info),
        tuple(result.latencies_ms),
        kernels,
        Startup(trace.load_ms, trace.compile_ms, result.first_run.time_ms),
        peak_bytes or reply.peak_memory_bytes,
        memory_record(first, untraced=bool(peak_bytes), arena=read_arena(trace.inferences, context.target.name)),
        result.outputs,
        (
            *option_warnings(context.provider, context.spec.options),
            *busy_warnings(reply),
            *([] if trace.inferences else [_TOO_MANY_EVENTS]),
        ),
    )
    return observation, result


class _PlainMemory(NamedTuple):
    first_run: FirstRun
    peak_bytes: int


def _plain_memory(prepared: PreparedModel, context: ExecutionContext, info: SessionInfo) -> _PlainMemory:
    """Measures memory in a worker that does not write out the graph, which keeps a second copy of some weights.

    That takes another load, so it is done once for each model and configuration.
    """
    spec = context.spec
    model = [prepared.model.stamp, spec.dtype]
    inputs = [repr(prepared.plan.infos), spec.seed, prepared.shared_buffers]
    key = json.dumps([model, inputs, repr(context.target), info.runtime])
    if known := cache.load("memory", key, _PlainMemory):
        return known
    return cache.save("memory", key, _PlainMemory(*context.run(MeasureMemory(context.session_for(prepared))).result))


def _read_trace(
    result: Profiled, prepared: PreparedModel, context: ExecutionContext
) -> tuple[Trace, tuple[Kernel, ...]]:
    calibration = parse_trace(result.calibration.trace.read_bytes())
    events = decode_events(result.trace.read_bytes())
    loose = [] if context.target.name == CPU else join_device_events(events)
    trace = split(events)
    kept = [trace.inferences[index] for index in result.counted if -index <= len(trace.inferences)]
    kernels = build_kernels(
        kept,
        _placement,
        describe(read_skeleton(result.executed)) if result.executed else None,
        _inputs_as_planned(prepared),
        calibrate(calibration.inferences[2:], result.calibration.untraced_ms),
    )
    return trace, (*kernels, *loose_kernels(loose, trace.inferences, kept, context.provider.name))


def _calibration_chain() -> bytes:
    body = " ".join(f"t{index + 1} = Neg(t{index})" for index in range(_CHAIN_NODES))
    text = f'<ir_version: 9, opset_import: ["" : 17]> chain (float[1] t0) => (float[1] t{_CHAIN_NODES}) {{ {body} }}'
    return bytes(parser.parse_model(text).SerializeToString())


def _placement(ort_name: str) -> tuple[str, Timing]:
    """Only the CPU provider's kernels are done when its event ends."""
    return our_name(ort_name), "kernel" if ort_name == CPU else "host"


def _is_cheap_to_load(prepared: PreparedModel, context: ExecutionContext) -> bool:
    """Whether a second session costs too little memory and time to matter."""
    is_small = weight_bytes(prepared.model.proto) < _MAX_BYTES_TO_LOAD_TWICE
    return is_small and context.target.name == CPU and not context.spec.memory_limit_gb


def _inputs_as_planned(prepared: PreparedModel) -> list[Tensor]:
    """The inputs that reach the kernels unchanged. A shared cache grows, and a conversion may change any type."""
    if prepared.conversion.requested != "as-is":
        return []
    return [
        Tensor(info.name, info.dtype, info.shape)
        for info in prepared.plan.infos
        if prepared.model.graph.value(info.name).kind == "tensor" and info.name not in prepared.shared_buffers
    ]
