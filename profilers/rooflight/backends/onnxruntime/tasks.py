"""Profiles a model in ONNX Runtime: traced runs for its kernels, and untraced ones for its latency."""

from pathlib import Path

from rooflight.backends.onnxruntime.session import WEIGHTS, OrtSession
from rooflight.backends.onnxruntime.tracing import Tracing
from rooflight.execution.worker import timing
from rooflight.execution.worker.job import Job, Json, peak_bytes
from rooflight.execution.worker.session import start
from rooflight.execution.worker.target import Target
from rooflight.execution.worker.values import save_values

# A second session pays where timing lasts long enough to drift, and a run is short enough to take turns.
_DRIFTS_IN_S, _SLOWEST_TURN_S = 0.4, 0.25
_USUAL_RUNS = 100


def profile(job: Job) -> Json:
    request, work = job.request, job.request["work"]
    target, model = Target(**work["target"]), Path(work["model"])
    job.report("Loading the model")
    tracing = Tracing(job)
    executed = job.folder / "run.onnx" if request["executed"] else None
    session = OrtSession(target, model, job.folder / "trace", executed)
    if request["executed"] == "structure":  # or the system would write the weights out in the middle of our timing
        (job.folder / WEIGHTS).unlink(missing_ok=True)
    job.report("Running the model")
    first_run_ms = timing.time_ms(lambda: start(session, work))

    run_s = tracing.warm_up_s(session) if request["may_load_twice"] and first_run_ms < 1000 else 0
    one_session_bytes = None
    if _DRIFTS_IN_S / (request["runs"] or _USUAL_RUNS) < run_s < _SLOWEST_TURN_S:
        one_session_bytes, untraced = peak_bytes(), OrtSession(target, model)
        start(untraced, work)
        latencies_ms = tracing.in_turns(session, untraced, run_s)
        traced = {**tracing.finish(), "trace": str(session.end_trace())}
    else:
        tracing.at_once(session, first_run_ms / 1000)
        traced = {**tracing.finish(), "trace": str(session.end_trace())}
        latencies_ms = timing.untraced(session.run, request["runs"], job.report) if request["timed"] else []
    if request["save_to"]:
        save_values(Path(request["save_to"]), session.outputs())
    return {
        **session.describe(),
        **traced,
        "executed": executed and str(executed),
        "assignment": session.assignment(),
        "first_run_ms": first_run_ms,
        "latencies_ms": latencies_ms,
        "one_session_bytes": one_session_bytes,
    }
