"""Times small models with their data resident on the device."""

import json
import statistics
import time
from pathlib import Path

from rooflight.execution.worker import timing
from rooflight.execution.worker.job import Job, Json
from rooflight.execution.worker.session import Session, open_session
from rooflight.execution.worker.target import Target
from rooflight.execution.worker.tasks import filled
from rooflight.execution.worker.values import load_values

RESULTS = "results.jsonl"  # a line for each op as it ends, so that a crash loses only the op that caused it
_SAMPLING_S = 0.12
_CLEAR_OF_FLOOR = 10  # an op so many times the cost of a call needs no copies of itself


def pinned(target: Target, saved: Json) -> Session:
    """A session of a saved subgraph, which has run once."""
    session = open_session(target, Path(saved["model"]))
    values = load_values(Path(saved["feeds"]), raw=True)
    values |= {name: filled(dtype, shape) for name, (dtype, shape) in saved["filled"].items()}
    session.pin({name: values[source] for name, source in saved["inputs"].items()}, saved["on_host"])
    return session


def replay(job: Job) -> Json:
    """Goes through the plans from `first` until the time is spent, or until a failure has broken the device."""
    request, target = job.request, Target(**job.request["target"])
    deadline = time.monotonic() + request["seconds"]
    job.report("Replaying each op", request["first"] / len(request["plans"]))
    floors_ms = {way: statistics.median(_samples_ms(target, request["floor"], way)) for way in ("once", "many")}
    with (job.folder / RESULTS).open("w", encoding="utf-8") as file:
        for index, plan in list(enumerate(request["plans"]))[request["first"] :]:
            if time.monotonic() > deadline:
                break
            job.report("Replaying each op", index / len(request["plans"]))
            result = _replay(target, plan, floors_ms)
            print(json.dumps(result), file=file, flush=True)
            if "error" in result and not _works(target, request["floor"]):
                break
    return {}


def _replay(target: Target, plan: Json, floors_ms: dict[str, float]) -> Json:
    try:
        worth_copies_ms = _CLEAR_OF_FLOOR * floors_ms["once"] if "many" in plan else 0
        samples_ms = _samples_ms(target, plan, "once", worth_copies_ms)
        if statistics.median(samples_ms) >= worth_copies_ms or "many" not in plan:
            return {"samples_ms": samples_ms, "floor_ms": floors_ms["once"]}
        return {"samples_ms": _samples_ms(target, plan, "many"), "floor_ms": floors_ms["many"]}
    except Exception as error:
        return {"error": str(error) or type(error).__name__}


def _samples_ms(target: Target, plan: Json, way: str, brief_under_ms: float = 0) -> list[float]:
    """Times of one op. If a first look finds it under `brief_under_ms`, that look is all."""
    session = pinned(target, plan[way])
    if brief_under_ms and statistics.median(look := timing.slopes_ms(session.run, session.wait, 0)) < brief_under_ms:
        return look
    copies = plan["copies"] if way == "many" else 1
    return [slope_ms / copies for slope_ms in timing.slopes_ms(session.run, session.wait, _SAMPLING_S)]


def _works(target: Target, floor: Json) -> bool:
    try:
        pinned(target, floor["once"])
    except Exception:
        return False
    return True
