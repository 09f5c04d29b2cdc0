"""Tasks that any runtime can do. A request's `work` holds `target`, `model`, `feeds` and `shared`."""

from pathlib import Path

import numpy as np

from rooflight.execution.worker import timing
from rooflight.execution.worker.job import Job, Json
from rooflight.execution.worker.session import Session, load, open_session
from rooflight.execution.worker.target import HOST, Target
from rooflight.execution.worker.values import Value, raw_dtype, save_values


def outputs(job: Job) -> Json:
    """Runs the model once for each file in `save_to`, and saves its outputs there."""
    session = load(job, job.request["work"])
    for index, path in enumerate(job.request["save_to"]):
        if index:
            session.run()
        save_values(Path(path), session.outputs())
    return session.describe()


def probes(job: Job) -> Json:
    """The best time of each of several small models. One that fails has no time, and the rest go on."""
    results = []
    for index, probe in enumerate(job.request["probes"]):
        job.report("Measuring this machine's ceilings (once)", index / len(job.request["probes"]))
        try:
            session = open_session(Target(**probe["target"]), Path(probe["model"]))
            session.pin({name: filled(dtype, shape) for name, (dtype, shape) in probe["inputs"].items()})
            results.append({**session.describe(), "ms": _best_ms(session, Target(**probe["target"]), probe["seconds"])})
        except Exception as error:
            results.append({"error": str(error)})
        session = None  # type: ignore[assignment]  # or its threads would spin beside the next one's
    return {"probes": results}


def _best_ms(session: Session, target: Target, seconds: float) -> float:
    if target.memory == HOST:
        return min(timing.repeat(session.run, 3, seconds))
    return timing.best_queued_ms(session.run, session.wait, seconds)


def filled(dtype: str, shape: list[int]) -> Value:
    """Written to, so that every page is real memory. The value keeps products clear of denormals and overflow."""
    return np.full(shape, 1 / max([1, *shape[-1:]]) if dtype.startswith("float") else 1, raw_dtype(dtype))
