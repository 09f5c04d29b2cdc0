"""Profiles a model on OpenVINO, through its layer counters."""

from rooflight.backends.context import ExecutionContext
from rooflight.backends.observation import Observation, busy_warnings, memory_record, provider_info
from rooflight.backends.openvino.counters import build_kernels
from rooflight.backends.openvino.tasks import Profile
from rooflight.backends.options import option_warnings
from rooflight.models.prepared import PreparedModel
from rooflight.records.run import Startup


def observe(prepared: PreparedModel, context: ExecutionContext, keep_outputs: bool) -> Observation:
    reply = context.run(Profile(context.session_for(prepared), context.spec.runs, keep_outputs))
    timed, counted = reply.result
    return Observation(
        provider_info(context, timed.info),
        tuple(timed.latencies_ms),
        tuple(build_kernels(counted.layers, counted.readings, context.provider.name)),
        Startup(timed.load_ms, timed.compile_ms, timed.first_run.time_ms),
        timed.peak_bytes or reply.peak_memory_bytes,
        memory_record(timed.first_run, untraced=True),
        timed.outputs,
        (*option_warnings(context.provider, context.spec.options), *busy_warnings(reply)),
    )
