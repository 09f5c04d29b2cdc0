"""Profiles a model in ONNX Runtime: one load, traced runs, then untraced ones."""

import statistics
import time
from pathlib import Path

import numpy as np

from rooflight.worker import timing
from rooflight.worker.job import Job, Json
from rooflight.worker.ort_session import WEIGHTS, OrtSession
from rooflight.worker.session import start
from rooflight.worker.target import Target
from rooflight.worker.values import save_values

_WARM_UP_RUNS, _TRACED_RUNS, _TRACE_BUDGET_S = 2, 30, 3.0
_LEAST_EVENT_S = 5e-6  # tracing a node takes longer than this, which bounds the events of a Loop
_CALIBRATION_RUNS = 12


def profile(job: Job) -> Json:
    request, work = job.request, job.request["work"]
    job.report("Loading the model")
    chain = _open_chain(job, Target(**work["target"]))
    executed = job.folder / "run.onnx" if request["executed"] else None
    session = OrtSession(Target(**work["target"]), Path(work["model"]), job.folder / "trace", executed)
    if request["executed"] == "structure":  # or the system would write the weights out in the middle of our timing
        (job.folder / WEIGHTS).unlink(missing_ok=True)
    job.report("Running the model")
    first_run_ms = timing.time_ms(lambda: start(session, work))
    traced_runs = _trace(job, session, chain, first_run_ms / 1000)
    calibration = _finish_calibration(chain, traced_runs)
    trace = session.end_trace()
    latencies_ms = timing.untraced(session.run, request["runs"], job.report) if request["timed"] else []
    if request["save_to"]:
        save_values(Path(request["save_to"]), session.outputs())
    return {
        **session.describe(),
        "trace": str(trace),
        "executed": executed and str(executed),
        "assignment": session.assignment(),
        "traced_runs": traced_runs,
        "first_run_ms": first_run_ms,
        "latencies_ms": latencies_ms,
        "calibration": calibration,
    }


def _trace(job: Job, session: OrtSession, chain: OrtSession, run_s: float) -> int:
    """Makes warm-up runs and traced ones within the budgets, and says how many of the last ones count."""
    nodes, wanted = job.request["nodes"], min(job.request["runs"] or _TRACED_RUNS, _TRACED_RUNS)
    began = time.perf_counter() - run_s
    made = 0
    while made < _WARM_UP_RUNS + wanted:
        job.report("Tracing each op", made / (_WARM_UP_RUNS + wanted))
        session.run()
        chain.run()  # in turn with the model, as the tracer's cost drifts with the machine
        made += 1
        spent_s = time.perf_counter() - began
        events_per_run = nodes or spent_s / (made + 1) / _LEAST_EVENT_S
        if (made + 2) * events_per_run > job.request["event_budget"] or (made >= 4 and spent_s > _TRACE_BUDGET_S):
            break
    return made - min(_WARM_UP_RUNS, made // 3)


def _open_chain(job: Job, target: Target) -> OrtSession:
    """A traced chain of trivial nodes on the CPU. What it takes beyond its untraced time is the tracer's cost."""
    plain = Target(threads=target.threads, optimization="none")
    chain = OrtSession(plain, Path(job.request["chain"]), job.folder / "calibration")
    chain.bind({"x": np.ones(1, np.float32)}, {})
    timing.repeat(chain.run, 2, 0)
    return chain


def _finish_calibration(chain: OrtSession, made: int) -> Json:
    timing.repeat(chain.run, _CALIBRATION_RUNS - made, 0)
    trace = chain.end_trace()
    return {"trace": str(trace), "untraced_ms": statistics.median(timing.repeat(chain.run, 30, 0))}
