"""Hands a run's converted model to the user."""

from pathlib import Path

from rooflight.errors import RooflightError
from rooflight.model.skeleton import read_skeleton
from rooflight.model.weights import save_model
from rooflight.records.run import Run
from rooflight.store.home import cannot_write


def save_converted(run: Run, path: Path) -> None:
    if run.conversion.path is None:
        raise RooflightError("This run converted nothing, so there is no model to save. Choose another dtype.")
    cached = Path(run.conversion.path)
    if not cached.is_file():
        raise RooflightError("The converted model is no longer in the cache. Profile it again to make it anew.")
    try:
        save_model(read_skeleton(cached), cached.parent, path)
    except OSError as error:
        raise cannot_write(path, error) from error
