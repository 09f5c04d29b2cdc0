"""Profiles a model on ONNX Runtime, through its trace."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from onnx import parser

from rooflight import limits
from rooflight.backends.context import ExecutionContext
from rooflight.backends.observation import Observation, busy_warnings, memory_record, provider_info
from rooflight.backends.onnxruntime import remembered
from rooflight.backends.onnxruntime.names import CPU
from rooflight.backends.onnxruntime.remembered import PlainMemory, Remembered
from rooflight.backends.onnxruntime.tasks import Profile, Profiled
from rooflight.backends.onnxruntime.trace.device_events import join_device_events, unattached_device_kernels
from rooflight.backends.onnxruntime.trace.events import Trace, decode_events, group_by_inference, parse_trace
from rooflight.backends.onnxruntime.trace.kernels import TracerOverhead, build_kernels, estimate_tracer_overhead
from rooflight.backends.onnxruntime.trace.memory_events import read_arena
from rooflight.backends.options import option_warnings
from rooflight.backends.registry import provider_name_for
from rooflight.errors import RooflightError
from rooflight.execution.executor import Reply
from rooflight.execution.worker.memory_use import MeasureMemory
from rooflight.models.describe import describe
from rooflight.models.prepared import PreparedModel
from rooflight.models.skeleton import read_skeleton
from rooflight.models.weights import weight_bytes
from rooflight.records.diagnostics import diagnostic
from rooflight.records.graph import Graph
from rooflight.records.kernel import Kernel, Tensor, Timing
from rooflight.records.run import Startup

logger = logging.getLogger(__name__)

_CHAIN_NODES = 150
_MAX_BYTES_TO_LOAD_TWICE = 256 << 20  # of weights
_EVENT_BUDGET = 100_000  # each takes about a kilobyte of memory and of disk
_TOO_MANY_EVENTS = diagnostic(
    "too-many-events",
    "One inference makes more events than ONNX Runtime can record (about {limit:count}), so the time of each op is "
    "unknown. Give inputs that make fewer Loop trips.",
    limit=limits.TRACE_EVENTS,
)


@dataclass(frozen=True)
class _Traced:
    reply: Reply[Profiled]
    trace: Trace
    kernels: tuple[Kernel, ...]
    executed: Graph | None
    tracer: TracerOverhead


def observe(prepared: PreparedModel, context: ExecutionContext, keep_outputs: bool) -> Observation:
    """A repeat takes the executed graph from the cache, as writing it out can take longer than loading the model."""
    known = remembered.load(prepared, context)
    traced = _trace(prepared, context, None if known.executed else "structure", True, keep_outputs, known)
    if corrected := remembered.without_stale(known, traced.reply.result.info.runtime, traced.kernels):
        logger.debug("The runtime or its kernels have changed since the last profile, so this one starts again")
        known, traced = corrected, _trace(prepared, context, "structure", True, keep_outputs, corrected)
    result = traced.reply.result
    can_reuse_tracer = not traced.reply.machine_was_busy and remembered.tracer_cost_is_small(traced.kernels)
    learned = Remembered(
        result.info.runtime,
        remembered.kernel_digest(traced.kernels),
        None if known.kernels_vary else traced.executed,
        known.kernels_vary,
        known.tracer or (traced.tracer if can_reuse_tracer else None),
        known.memory or _plain_memory(result, prepared, context),
    )
    if learned != known:
        remembered.save(prepared, context, learned)
    return _as_observation(traced, context, learned.memory)


def trace_model(
    prepared: PreparedModel,
    context: ExecutionContext,
    executed: Literal["whole"] | None,
    timed: bool = True,
    keep_outputs: bool = False,
) -> tuple[Observation, Profiled]:
    """Profiles with nothing from the cache, and also gives the worker's own result.

    `executed` says whether to write out the executed graph with its weights.
    """
    traced = _trace(prepared, context, executed, timed, keep_outputs, Remembered())
    return _as_observation(traced, context, None), traced.reply.result


def _trace(
    prepared: PreparedModel,
    context: ExecutionContext,
    executed: Literal["structure", "whole"] | None,
    timed: bool,
    keep_outputs: bool,
    known: Remembered,
) -> _Traced:
    nodes = prepared.model.graph.nodes
    has_loops = any(node.bodies and node.op != "If" for node in nodes)
    task = Profile(
        session=context.session_for(prepared),
        runs=context.spec.runs,
        timed=timed,
        executed=executed,
        nodes=None if has_loops else max(1, len(nodes)),
        load_twice=timed and (context.provider.tracing_outlasts_trace or _is_cheap_to_load(prepared, context)),
        # Without the plain session, the first run is a traced one, which will do only if the tracer's cost is small.
        measure_memory=not (known.memory and known.tracer),
        event_budget=_EVENT_BUDGET,
        chain=None if known.tracer else _write_calibration_chain(context.new_folder()),
        keep_outputs=keep_outputs,
    )
    reply = context.run(task)
    result = reply.result
    context.control.report("Reading the trace")
    graph = describe(read_skeleton(result.executed)) if result.executed else known.executed
    tracer = known.tracer or _tracer_cost(result)
    events = decode_events(result.trace.read_bytes())
    loose = [] if context.target.name == CPU else join_device_events(events)
    trace = group_by_inference(events)
    kept = [trace.inferences[index] for index in result.counted if -index <= len(trace.inferences)]
    kernels = (
        *build_kernels(kept, _placement, graph, _inputs_as_planned(prepared), tracer),
        *unattached_device_kernels(loose, trace.inferences, kept, context.provider.name),
    )
    return _Traced(reply, trace, kernels, graph, tracer)


def _as_observation(traced: _Traced, context: ExecutionContext, plain: PlainMemory | None) -> Observation:
    reply, result, trace = traced.reply, traced.reply.result, traced.trace
    first, peak_bytes = result.first_run, result.plain_peak_bytes
    if peak_bytes is None and plain:
        first, peak_bytes = plain.first_run, plain.peak_bytes
    return Observation(
        provider_info(context, result.info),
        result.calls,
        traced.kernels,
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


def _plain_memory(result: Profiled, prepared: PreparedModel, context: ExecutionContext) -> PlainMemory | None:
    """Gives the memory of the profile's own plain session, or else measures one in another worker."""
    if result.plain_peak_bytes is not None:
        return PlainMemory(result.first_run, result.plain_peak_bytes)
    try:
        return PlainMemory(*context.run(MeasureMemory(context.session_for(prepared))).result)
    except RooflightError:  # At a limit or a full disk, the run keeps the traced figures, and says so.
        return None


def _tracer_cost(result: Profiled) -> TracerOverhead:
    assert result.calibration
    chain = parse_trace(result.calibration.trace.read_bytes())
    return estimate_tracer_overhead(chain.inferences[2:], result.calibration.untraced_ms)


def _write_calibration_chain(folder: Path) -> Path:
    body = " ".join(f"t{index + 1} = Neg(t{index})" for index in range(_CHAIN_NODES))
    text = f'<ir_version: 9, opset_import: ["" : 17]> chain (float[1] t0) => (float[1] t{_CHAIN_NODES}) {{ {body} }}'
    path = folder / "chain.onnx"
    path.write_bytes(parser.parse_model(text).SerializeToString())
    return path


def _placement(ort_name: str) -> tuple[str, Timing]:
    """Only the CPU provider's kernels are done when its event ends."""
    return provider_name_for(ort_name), "kernel" if ort_name == CPU else "host"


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
