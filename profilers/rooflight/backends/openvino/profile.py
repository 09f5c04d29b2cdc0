"""Profiles a model on OpenVINO, through its layer counters."""

from rooflight.backends.context import ExecutionContext
from rooflight.backends.observation import Observation, busy_warnings, memory_record, provider_info
from rooflight.backends.openvino.counters import build_kernels
from rooflight.backends.openvino.device_counters import gpu_kernels, npu_kernels
from rooflight.backends.openvino.layers import Counted
from rooflight.backends.openvino.tasks import Profile
from rooflight.backends.options import option_warnings
from rooflight.models.prepared import PreparedModel
from rooflight.records import elements
from rooflight.records.diagnostics import diagnostic
from rooflight.records.kernel import Kernel, Tensor
from rooflight.records.run import Startup

_RESHAPED = diagnostic(
    "reshaped-to-inputs",
    "The model was reshaped to these inputs before it was compiled. For these times, call `model.reshape` in your own "
    "program too: OpenVINO runs dynamic shapes with other kernels on a GPU, and refuses them on an NPU.",
)


def observe(prepared: PreparedModel, context: ExecutionContext, keep_outputs: bool) -> Observation:
    reply = context.run(Profile(context.session_for(prepared), context.spec.runs, keep_outputs))
    timed, counted = reply.result
    return Observation(
        provider_info(context, timed.info),
        tuple(timed.latencies_ms),
        tuple(_kernels(counted, context)),
        Startup(timed.load_ms, timed.compile_ms, timed.first_run.time_ms),
        timed.peak_bytes or reply.peak_memory_bytes,
        memory_record(timed.first_run, untraced=True),
        timed.outputs,
        (
            *option_warnings(context.provider, context.spec.options),
            *busy_warnings(reply),
            *([_RESHAPED] if timed.reshaped else []),
        ),
        model_tensors=tuple(Tensor(t.name, elements.from_spelling(t.dtype), tuple(t.shape)) for t in counted.tensors),
    )


def _kernels(counted: Counted, context: ExecutionContext) -> list[Kernel]:
    if context.target.on_cpu:
        return build_kernels(counted.layers, counted.readings, context.provider.name)
    return (gpu_kernels if counted.layers else npu_kernels)(counted, context.provider.name)
