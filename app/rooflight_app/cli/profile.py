"""`rooflight profile`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from rooflight_app.cli.options import AsJson, Save, takes_spec

if TYPE_CHECKING:
    from rooflight.records.run import Run
    from rooflight.records.spec import RunSpec


@takes_spec
def profile(
    spec: "RunSpec",
    save: Save = None,
    save_model: Annotated[str | None, Option(metavar="FILE", help="Write the converted model to this file.")] = None,
    as_json: AsJson = False,
) -> None:
    """Measure a model: each op's time, bandwidth and limit."""
    from rooflight.measuring.profile import measure
    from rooflight.model.converted import save_converted
    from rooflight.views.progress import progress_bar

    refuse_overwriting(spec.model, save, save_model)
    with progress_bar() as control:
        run = measure(spec, control)
    keep_and_print(run, save, as_json)
    if save_model:
        save_converted(run, Path(save_model))


def keep_and_print(run: "Run", save: str | None, as_json: bool) -> None:
    """The result is printed even if it cannot be stored, so that the measurement is not lost."""
    from rooflight.store import history, runs
    from rooflight_app.cli.report import print_run

    run = history.try_to_keep(run)
    try:
        if save:
            runs.save(run, Path(save))
    finally:
        print_run(run, as_json)


def refuse_overwriting(source: str, *targets: str | None) -> None:
    from rooflight.errors import RooflightError

    for target in filter(None, targets):
        if Path(target).exists() and Path(source).exists() and Path(target).samefile(source):
            raise RooflightError(f"{target} is the input itself, and would be lost. Choose another name.")
