"""`rooflight profile`."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from typer import Context, Option

from rooflight.records.spec import RunSpec
from rooflight_app.cli.commands import spec_from
from rooflight_app.cli.options import AsJson, Model, Save


def profile(
    context: Context,
    model: Model,
    save: Save = None,
    save_model: Annotated[str | None, Option(metavar="FILE", help="Write the converted model to this file.")] = None,
    as_json: AsJson = False,
) -> None:
    """Measure a model: each op's time, bandwidth and limit."""
    from rooflight.api.workers import start_worker

    spec = spec_from(context, model)
    start_worker(spec)  # It loads its runtime while this process imports the rest.
    with _without_garbage_collection():
        _profile_and_print(spec, save, save_model, as_json)


def _profile_and_print(spec: RunSpec, save: str | None, save_model: str | None, as_json: bool) -> None:
    from rooflight.api import profiling
    from rooflight.reporting.progress import progress_bar
    from rooflight_app.cli.report import print_run, printing_unsaved_run

    with printing_unsaved_run(as_json), progress_bar() as control:
        opened = profiling.profile(spec, control, save=save, save_model=save_model)
    print_run(opened, as_json)


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Nearly all that a profile makes lives to its end, so looking for cycles, now or at exit, only takes time."""
    atexit.register(gc.freeze)
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
