"""`rooflight compare`."""

import sys
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from rooflight import units
from rooflight.errors import RooflightError
from rooflight_app.cli.options import AsJson, listed, takes_spec
from rooflight_app.cli.output import print_json, print_table, print_warnings, say

if TYPE_CHECKING:
    from rooflight.experiments.compare.results import Comparison
    from rooflight.records.spec import RunSpec

GATE_TRIPPED = 1
_TOP = 12


@takes_spec
def compare(
    spec: "RunSpec",
    model: Annotated[list[str], Argument(metavar="A B...", help="Stored runs, or else models to measure now.")],
    provider: Annotated[str | None, Option(metavar="A,B", help="For models: one for all, or one each.")] = None,
    dtype: Annotated[str | None, Option(metavar="A,B", help="For models: one for all, or one each.")] = None,
    fail_over: Annotated[
        float | None, Option(min=0, metavar="PERCENT", help="Exit with 1 if B is this much slower, beyond drift.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Compare runs with the first one. Models are measured now, interleaved, which tells smaller differences."""
    from rooflight.experiments.compare.sides import compare_sides
    from rooflight.reporting.progress import progress_bar
    from rooflight.reporting.summary import summarise_comparison

    with progress_bar() as control:
        comparison = compare_sides(model, spec, listed(provider), listed(dtype), control)
    if fail_over is not None and any(change.ratio is None for change in comparison.changes):
        raise RooflightError("--fail-over needs each run's latency, and an imported trace has none. Profile the model.")
    tripped = None if fail_over is None else any(change.exceeds(fail_over) for change in comparison.changes)
    if as_json:
        print_json({**summarise_comparison(comparison), "gate_tripped": tripped})
    else:
        _print(comparison)
    if tripped:
        print(f"The slowdown, less the allowance for drift, is over {fail_over:g}%.", file=sys.stderr)
        raise Exit(GATE_TRIPPED)


def _print(comparison: "Comparison") -> None:
    for name, change in zip(comparison.names[1:], comparison.changes, strict=True):
        say(f"{name} against {comparison.names[0]}: {change}", "bold")
    say("Measured now, interleaved." if comparison.interleaved else "Measured apart, so the allowance is wide.", "dim")
    letters = [name[0] for name in comparison.names]
    header = ("", *(f"{letter}>" for letter in letters), *(f"{letter} - A>" for letter in letters[1:]), "kernels>")
    rows = (
        (
            block.name,
            *(units.ms(side.time_ms) for side in block.sides),
            *(units.ms(block.delta_ms(side)) for side in range(1, len(letters))),
            " / ".join(str(len(side.kernels)) for side in block.sides),
        )
        for block in comparison.blocks[:_TOP]
    )
    print_table("Where the difference comes from", header, rows)
    print_table("What changed", ("",), ([text] for text in comparison.differences))
    print_warnings(comparison.warnings)
