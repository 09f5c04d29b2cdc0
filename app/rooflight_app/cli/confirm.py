"""`rooflight confirm`: test a verdict by experiment."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from rooflight import units
from rooflight.errors import RooflightError
from rooflight_app.cli.options import AsJson
from rooflight_app.cli.output import print_json, print_table, printable, say
from rooflight_app.cli.show import StoredRun

if TYPE_CHECKING:
    from rooflight.experiments.confirm.results import Confirmation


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
    from rooflight.analysis.analyse import analyse
    from rooflight.experiments.confirm import subject
    from rooflight.experiments.confirm.confirm import confirm as experiment
    from rooflight.experiments.confirm.reproducer import save_reproducer
    from rooflight.reporting.progress import progress_bar
    from rooflight.store.history import find

    if (kernel is None) == (pattern is None):
        raise RooflightError("Give either --kernel or --pattern. `rooflight show RUN --by kernel` lists the kernels.")
    analysis = analyse(find(run))
    chosen = subject.pattern_named(analysis, pattern) if pattern else subject.kernel_named(analysis, kernel or "")
    if save_model:  # first, as it also serves for a kernel that has no copy to be set against
        with progress_bar() as control:
            files = save_reproducer(analysis, chosen, Path(save_model), control, [Path(run).expanduser()])
        print(f"Wrote {printable(' and '.join(map(str, files)))}", file=sys.stderr)
    with progress_bar() as control:
        found = experiment(analysis, chosen, control)
    if as_json:
        print_json(found)
    else:
        _print(found)


def _print(found: "Confirmation") -> None:
    rows = [
        (
            trial.condition + " (as in the model)" * (trial.condition == found.deciding),
            *map(units.ms, (trial.op_ms, trial.copy_ms)),
            units.number(trial.ratio),
        )
        for trial in found.trials
    ]
    print_table(f"{found.subject}; verdict: {found.bound}", ("data", "alone>", "plain copy>", "ratio>"), rows)
    say()
    say(found.text)
