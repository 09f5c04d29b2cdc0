"""`rooflight profile`."""

from typing import Annotated

from typer import Context, Option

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

    from rooflight.api import profiling
    from rooflight.reporting.progress import progress_bar
    from rooflight_app.cli.report import print_run, printing_unsaved_run

    with printing_unsaved_run(as_json), progress_bar() as control:
        opened = profiling.profile(spec, control, save=save, save_model=save_model)
    print_run(opened, as_json)
