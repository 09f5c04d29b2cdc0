"""Profiles a model in ONNX Runtime: one load, traced runs, then untraced ones."""

import dataclasses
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
    session = OrtSession(Target(**work["target"]), Path(work["model"]), job.folder / "trace", job.folder / "run.onnx")
    (job.folder / WEIGHTS).unlink(missing_ok=True)  # before the system writes them out, in the middle of our timing
    job.report("Running the model")
    first_run_ms = timing.time_ms(lambda: start(session, work))
    traced_runs = _trace(job, session, first_run_ms / 1000)
    trace = session.end_trace()
    latencies_ms = timing.untraced(session.run, request["runs"], job.report)
    if request["save_to"]:
        save_values(Path(request["save_to"]), session.outputs())
    return {
        **session.describe(),
        "trace": str(trace),
        "executed": str(job.folder / "run.onnx"),
        "traced_runs": traced_runs,
        "first_run_ms": first_run_ms,
        "latencies_ms": latencies_ms,
        "calibration": _calibrate(job, Target(**work["target"])),
    }


def _trace(job: Job, session: OrtSession, run_s: float) -> int:
    """Makes warm-up runs and traced ones within the budgets, and says how many of the last ones count."""
    nodes, wanted = job.request["nodes"], min(job.request["runs"] or _TRACED_RUNS, _TRACED_RUNS)
    began = time.perf_counter() - run_s
    made = 0
    while made < _WARM_UP_RUNS + wanted:
        job.report("Tracing each op", made / (_WARM_UP_RUNS + wanted))
        session.run()
        made += 1
        spent_s = time.perf_counter() - began
        events_per_run = nodes or spent_s / (made + 1) / _LEAST_EVENT_S
        if (made + 2) * events_per_run > job.request["event_budget"] or (made >= 4 and spent_s > _TRACE_BUDGET_S):
            break
    return made - min(_WARM_UP_RUNS, made // 3)


def _calibrate(job: Job, target: Target) -> Json:
    """Traces a chain of trivial nodes on the CPU, then times it untraced. The difference is the tracer's."""
    job.report("Calibrating the tracer")
    plain = dataclasses.replace(Target(), threads=target.threads, optimization="none")
    session = OrtSession(plain, Path(job.request["chain"]), job.folder / "calibration")
    session.bind({"x": np.ones(1, np.float32)}, {})
    timing.repeat(session.run, _CALIBRATION_RUNS, 0)
    trace = session.end_trace()
    return {"trace": str(trace), "untraced_ms": statistics.median(timing.repeat(session.run, 30, 0))}
