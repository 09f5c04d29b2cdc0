"""Profiles a model in OpenVINO: compiled plainly for its latency, then with counters for its layers."""

import time
from pathlib import Path

from rooflight.backends.openvino.session import OpenVinoSession
from rooflight.execution.worker import timing
from rooflight.execution.worker.job import Job, Json
from rooflight.execution.worker.session import start
from rooflight.execution.worker.target import Target
from rooflight.execution.worker.values import save_values

_MOST_RUNS, _BUDGET_S = 1024, 1.0


def profile(job: Job) -> Json:
    return {**_latency(job), **_layers(job)}


def _latency(job: Job) -> Json:
    work = job.request["work"]
    job.report("Compiling the model")
    session = OpenVinoSession(Target(**work["target"]), Path(work["model"]))
    job.report("Running the model")
    first_run_ms = timing.time_ms(lambda: start(session, work))
    latencies_ms = timing.untraced(session.run, job.request["runs"], job.report)
    if job.request["save_to"]:
        save_values(Path(job.request["save_to"]), session.outputs())
    startup = {"load_ms": session.load_ms, "compile_ms": session.compile_ms, "first_run_ms": first_run_ms}
    return {**session.describe(), **startup, "latencies_ms": latencies_ms}


def _layers(job: Job) -> Json:
    """Reads the counters after 2, 4, 8... runs.

    They are running means in whole µs, so the error of a difference grows with the runs before it. With windows
    that double, it stays under 2 µs.
    """
    work = job.request["work"]
    job.report("Compiling the model with counters")
    session = OpenVinoSession(Target(**work["target"]), Path(work["model"]), counted=True)
    start(session, work)
    job.report("Timing each layer")
    runs, began = 1, time.perf_counter()
    readings: list[Json] = []
    while runs < _MOST_RUNS and (len(readings) < 2 or time.perf_counter() - began < _BUDGET_S * (1 + 3 * (runs < 16))):
        timing.repeat(session.run, runs, 0)
        runs *= 2
        readings.append({"runs": runs, "means_us": session.mean_times_us()})
    return {"layers": session.layers(), "readings": readings}
