"""`rooflight compare`."""

import sys
from typing import Annotated

from typer import Argument, Context, Exit, Option

from rooflight.api.parsing import parse_names
from rooflight.errors import RooflightError
from rooflight_app.cli.commands import spec_from
from rooflight_app.cli.options import AsJson
from rooflight_app.cli.output import printable

EXIT_GATE_TRIPPED = 1


def compare(
    context: Context,
    sides: Annotated[list[str], Argument(metavar="A B...", help="Stored runs, or else models to measure now.")],
    provider: Annotated[str | None, Option(metavar="A,B", help="For models: one for all, or one each.")] = None,
    dtype: Annotated[str | None, Option(metavar="A,B", help="For models: one for all, or one each.")] = None,
    fail_over: Annotated[
        float | None, Option(min=0, metavar="PERCENT", help="Exit with 1 if B is this much slower, beyond drift.")
    ] = None,
    max_error: Annotated[
        float | None, Option(min=0, metavar="X", help="Exit with 1 if B's outputs are further than this from A's.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Compare runs with the first one. Models are measured now, interleaved, so that smaller differences show."""
    from rooflight.api import comparing
    from rooflight.reporting.progress import progress_bar
    from rooflight_app.cli.results import print_result

    with progress_bar() as control:
        comparison = comparing.compare(
            sides,
            spec_from(context, ""),
            control,
            providers=parse_names(provider),
            dtypes=parse_names(dtype),
            limits=comparing.Limits(fail_over, max_error),
        )
    print_result(comparison, as_json)
    if gate := comparison.gate:
        reasons = [f"{check.side}: {check.reason}" for check in gate.checks if check.outcome != "passed"]
        print(gate.headline, *map(printable, reasons), sep="\n", file=sys.stderr)
    if comparison.failures:
        failure = comparison.failures[0]
        raise RooflightError(
            "side-failed", "{side} could not be measured. {cause}", side=failure.name, cause=failure.error
        )
    if gate and gate.outcome == "failed":
        raise Exit(EXIT_GATE_TRIPPED)
