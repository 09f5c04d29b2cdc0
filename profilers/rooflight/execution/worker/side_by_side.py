"""Times a few small models in turn, so that the machine's drift falls on all alike."""

import time
from functools import partial

from rooflight.execution.worker import timing
from rooflight.execution.worker.job import Job, Json
from rooflight.execution.worker.replay import pinned
from rooflight.execution.worker.session import Session
from rooflight.execution.worker.target import Target

_LEAST_ROUNDS, _MOST_ROUNDS = 5, 200
_BATCH_MS, _LONGEST_BATCH = 1.0, 64


def groups(job: Job) -> Json:
    """For each group of `groups`, the times of each of its models. A model that does not start has an error instead.

    With an `evictor`, which sweeps the caches, each model is also timed straight after it.
    """
    request = job.request
    job.report(request["stage"])
    target = Target(**request["target"])
    # Each session has threads of its own, which would go on spinning while the next one is timed.
    target = target.with_entries({"session.force_spinning_stop": "1"})
    evictor = pinned(target, request["evictor"]) if request.get("evictor") else None
    return {"groups": [_group(target, group, evictor, request["seconds"]) for group in request["groups"]]}


def _group(target: Target, group: dict[str, Json], evictor: Session | None, seconds: float) -> Json:
    sessions: dict[str, Session] = {}
    errors = {}
    for name, saved in group.items():
        try:
            sessions[name] = pinned(target, saved)
        except Exception as error:
            errors[name] = str(error)
    batches = {name: partial(timing.batch_ms, each.run, each.wait) for name, each in sessions.items()}
    # The same for all, so that each bears the same share of a wait.
    runs = min(max(1, int(_BATCH_MS / max((batch(1) for batch in batches.values()), default=1))), _LONGEST_BATCH)
    warm: dict[str, list[float]] = {name: [] for name in sessions}
    cold: dict[str, list[float]] = {name: [] for name in sessions}
    end = time.perf_counter() + seconds
    for done in range(_MOST_ROUNDS):
        if done >= _LEAST_ROUNDS and time.perf_counter() > end:
            break
        for name in sorted(batches, reverse=done % 2 == 1):  # neither always goes first
            if evictor:
                timing.batch_ms(evictor.run, evictor.wait, 1)
                cold[name].append(batches[name](1))
                batches[name](1)  # a cache takes a second pass to settle
            warm[name].append(batches[name](runs) / runs)
    return {"warm_ms": warm, "cold_ms": cold, "errors": errors}
