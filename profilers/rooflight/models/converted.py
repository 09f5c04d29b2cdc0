"""Saves a run's converted model for the user."""

from pathlib import Path

from rooflight.errors import RooflightError
from rooflight.models.skeleton import read_skeleton
from rooflight.models.weights import save_model
from rooflight.records.run import Run
from rooflight.store import cache
from rooflight.store.writer import Destination


def save_converted(run: Run, destination: Destination) -> None:
    if run.conversion.path is None:
        raise RooflightError(
            "nothing-converted", "This run converted nothing, so there is no model to save. Choose another {--dtype}."
        )
    cached = Path(run.conversion.path)
    if not cached.is_file():
        raise RooflightError(
            "converted-model-evicted",
            "The converted model is no longer in the cache. Profile the model again to convert it.",
        )
    cache.check_file(cached)
    with destination.draft() as draft:
        save_model(read_skeleton(cached), cached.parent, draft)
