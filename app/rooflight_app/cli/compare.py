"""`rooflight compare`."""

import sys
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Exit, Option

from rooflight import units
from rooflight.api.parsing import parse_names
from rooflight.errors import RooflightError
from rooflight_app.cli.commands import spec_from
from rooflight_app.cli.options import AsJson
from rooflight_app.cli.output import print_json, print_table, print_warnings, say

if TYPE_CHECKING:
    from rooflight.api.types import Comparison

EXIT_GATE_TRIPPED = 1
MAX_BLOCKS_SHOWN = 12


def compare(
    context: Context,
    sides: Annotated[list[str], Argument(metavar="A B...", help="Stored runs, or else models to measure now.")],
    provider: Annotated[str | None, Option(metavar="A,B", help="For models: one for all, or one each.")] = None,
    dtype: Annotated[str | None, Option(metavar="A,B", help="For models: one for all, or one each.")] = None,
    fail_over: Annotated[
        float | None, Option(min=0, metavar="PERCENT", help="Exit with 1 if B is this much slower, beyond drift.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Compare runs with the first one. Models are measured now, interleaved, so that smaller differences show."""
    from rooflight.api import comparing
    from rooflight.reporting.progress import progress_bar
    from rooflight.reporting.summary import summarise_comparison

    with progress_bar() as control:
        comparison = comparing.compare(
            sides, spec_from(context, ""), control, providers=parse_names(provider), dtypes=parse_names(dtype)
        )
    tripped = None if fail_over is None else comparing.is_slower_by(comparison, fail_over)
    if as_json:
        print_json({**summarise_comparison(comparison), "gate_tripped": tripped})
    else:
        _print(comparison)
    if comparison.failures:
        raise RooflightError("side-failed", "{side} could not be measured.", side=comparison.failures[0].name)
    if tripped:
        print(f"The slowdown, less the allowance for drift, is over {fail_over:g}%.", file=sys.stderr)
        raise Exit(EXIT_GATE_TRIPPED)


def _print(comparison: "Comparison") -> None:
    for name, change in zip(comparison.names[1:], comparison.changes, strict=True):
        say(f"{name} against {comparison.names[0]}: {change}", "bold")
    if comparison.interleaved:
        say("Measured now, interleaved.", "dim")
    else:
        say("Measured at different times, so only a large difference is clear.", "dim")
    letters = [name[0] for name in comparison.names]
    header = ("", *(f"{letter}>" for letter in letters), *(f"{letter} - A>" for letter in letters[1:]), "kernels>")
    rows = (
        (
            block.name,
            *(units.ms(side.time_ms) for side in block.sides),
            *(units.ms(block.delta_ms(side)) for side in range(1, len(letters))),
            " / ".join(str(len(side.kernels)) for side in block.sides),
        )
        for block in comparison.blocks[:MAX_BLOCKS_SHOWN]
    )
    print_table("Where the difference comes from", header, rows)
    print_table("What changed", ("",), ([str(text)] for text in comparison.differences))
    print_warnings(comparison.warnings)
