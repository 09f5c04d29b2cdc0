"""`rooflight confirm`: test a verdict by experiment."""

import sys
from typing import TYPE_CHECKING, Annotated

from typer import Option

from rooflight import units
from rooflight_app.cli.options import AsJson, StoredRun
from rooflight_app.cli.output import print_json, print_table, printable, say

if TYPE_CHECKING:
    from rooflight.api.types import Confirmation


def confirm(
    run: StoredRun,
    kernel: Annotated[str | None, Option(metavar="NAME", help="A kernel, or a node of the model.")] = None,
    pattern: Annotated[str | None, Option(metavar="KIND", help="A pattern, such as rotary_embedding.")] = None,
    save_model: Annotated[
        str | None, Option(metavar="FILE", help="Also write it as a small model with inputs.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Replay a kernel or a pattern alone, beside a plain copy of its bytes, to see whether bandwidth is its limit."""
    from rooflight.api import confirming, runs
    from rooflight.reporting.progress import progress_bar

    opened = runs.open_run(run)
    kernel_indices = confirming.select_kernels(opened.analysis, kernel, pattern)
    if save_model:  # This comes first, so that a kernel which cannot be confirmed can still be saved.
        with progress_bar() as control:
            files = confirming.save_reproducer(opened, kernel_indices, save_model, control)
        print(f"Wrote {printable(' and '.join(map(str, files)))}", file=sys.stderr)
    with progress_bar() as control:
        confirmation = confirming.confirm(opened.analysis, kernel_indices, control)
    if as_json:
        print_json(confirmation)
    else:
        _print(confirmation)


def _print(confirmation: "Confirmation") -> None:
    rows = [
        (
            f"{trial.condition} (as in the model)" if trial.condition == confirmation.deciding else trial.condition,
            *map(units.ms, (trial.op_ms, trial.copy_ms)),
            units.number(trial.ratio),
        )
        for trial in confirmation.trials
    ]
    print_table(
        f"{confirmation.subject}; verdict: {confirmation.bound}", ("data", "alone>", "plain copy>", "ratio>"), rows
    )
    say()
    say(confirmation.text)
