"""One runner in a race. The runners take turns, so that each meets the same drift, and only one runs at a time."""

import statistics
import time
from pathlib import Path

from rooflight.execution.worker import timing
from rooflight.execution.worker.job import Job, Json
from rooflight.execution.worker.session import load

_TURN_S, _SETTLE_S, _POLL_S = 0.06, 0.02, 0.004


def take_turns(job: Job) -> Json:
    """`order` lists whose turn each is. A file in the folder `baton` says that a step is done."""
    request, baton = job.request, Path(job.request["baton"])
    session = load(job, request["work"])
    if timing.time_ms(session.run) < 500:
        timing.repeat(session.run, 1, 0.05)
    timing.let_threads_rest()
    (baton / f"ready {request['side']}").touch()
    medians_ms = []
    for turn, side in enumerate(request["order"]):
        if side == request["side"]:
            _wait_for(baton, [f"turn {turn - 1}"] if turn else [f"ready {each}" for each in request["order"]])
            job.report("Timing, interleaved", turn / len(request["order"]))
            settling_ms = timing.repeat(session.run, 1, _SETTLE_S)  # these refill the caches
            times_ms = settling_ms if settling_ms[-1] > 250 else timing.repeat(session.run, 2, _TURN_S)
            medians_ms.append(statistics.median(times_ms))
            timing.let_threads_rest()
            (baton / f"turn {turn}").touch()
    _wait_for(baton, [f"turn {len(request['order']) - 1}"])  # or our exit would disturb the last turn
    return {"medians_ms": medians_ms}


def _wait_for(baton: Path, steps: list[str]) -> None:
    while not all((baton / step).exists() for step in steps):
        time.sleep(_POLL_S)
