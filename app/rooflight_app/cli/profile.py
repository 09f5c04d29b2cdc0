"""`rooflight profile`."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from rooflight_app.cli.options import AsJson, Save, takes_spec

if TYPE_CHECKING:
    from rooflight.records.run import Run
    from rooflight.records.spec import RunSpec
    from rooflight.store.writer import Destination


@takes_spec
def profile(
    spec: "RunSpec",
    save: Save = None,
    save_model: Annotated[str | None, Option(metavar="FILE", help="Write the converted model to this file.")] = None,
    as_json: AsJson = False,
) -> None:
    """Measure a model: each op's time, bandwidth and limit."""
    from rooflight.experiments.profile import measure
    from rooflight.models.converted import save_converted
    from rooflight.models.files_read import files_read
    from rooflight.reporting.progress import progress_bar
    from rooflight.store.writer import Writer

    writer = Writer(lambda: files_read(spec))
    run_file = writer.reserve(save) if save else None
    model_file = writer.reserve_model(save_model) if save_model else None
    with progress_bar() as control:
        run = measure(spec, control)
    keep_and_print(run, run_file, as_json)
    if model_file:
        save_converted(run, model_file)


def keep_and_print(run: "Run", run_file: "Destination | None", as_json: bool) -> None:
    """The result is printed even if it cannot be stored, so that the measurement is not lost."""
    from rooflight.store import history, runs
    from rooflight_app.cli.report import print_run

    run = history.try_to_keep(run)
    try:
        if run_file:
            run_file.write(runs.encode(run))
    finally:
        print_run(run, as_json)
