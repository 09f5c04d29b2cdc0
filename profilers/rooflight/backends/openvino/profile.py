"""Observes a workload on OpenVINO, through its layer counters."""

from rooflight.backends.context import Workload
from rooflight.backends.observation import Observation, busy_warnings, outputs_file, provider_info
from rooflight.backends.openvino.counters import build_kernels
from rooflight.records.run import Startup


def observe(work: Workload) -> Observation:
    outputs = outputs_file(work)
    request = {"work": work.as_json(), "runs": work.spec.runs, "save_to": outputs and str(outputs)}
    reply = work.runner.run("rooflight.backends.openvino.tasks:profile", request, work.target)
    result = reply.result
    return Observation(
        provider_info(work, result),
        tuple(result["latencies_ms"]),
        tuple(build_kernels(result["layers"], result["readings"], work.provider.name)),
        Startup(result["load_ms"], result["compile_ms"], result["first_run_ms"]),
        reply.peak_memory_bytes,
        outputs,
        busy_warnings(reply),
    )
