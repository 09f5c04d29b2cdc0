"""`rooflight sweep`."""

from typing import Annotated

from typer import Context, Exit, Option

from rooflight.api.parsing import parse_names, parse_numbers, parse_pairs
from rooflight.errors import RooflightError
from rooflight_app.cli.commands import spec_from
from rooflight_app.cli.options import AsJson, Model, Repeated

EXIT_INTERRUPTED = 130


def sweep(
    context: Context,
    model: Model,
    provider: Annotated[str, Option(metavar="A,B", help="Providers.")] = "cpu",
    dtype: Annotated[str, Option(metavar="X,Y", help="Dtypes.")] = "as-is",
    dim: Annotated[Repeated, Option(metavar="NAME=1,2,4", help="Sizes of a dynamic dimension.")] = None,
    threads: Annotated[str | None, Option(metavar="1,2,4", help="Thread counts.")] = None,
    tokens: Annotated[str | None, Option(metavar="1,128,512", help="A decoder's token counts.")] = None,
    fresh: Annotated[bool, Option("--fresh", help="Measure again the cells that an earlier sweep finished.")] = False,
    as_json: AsJson = False,
) -> None:
    """Measure every combination. Cells that an earlier sweep finished are reused. Ctrl-C keeps the finished ones."""
    from rooflight.api import sweeping
    from rooflight.reporting.progress import progress_bar
    from rooflight_app.cli.results import print_result

    sizes = parse_pairs(dim, "--dim", "NAME=1,2,4")
    with progress_bar() as control:
        result = sweeping.sweep(
            spec_from(context, model),
            control,
            providers=parse_names(provider),
            dtypes=parse_names(dtype),
            dims={name: parse_numbers(text, f"--dim {name}") for name, text in sizes.items()},
            threads=parse_numbers(threads, "--threads"),
            tokens=parse_numbers(tokens, "--tokens"),
            fresh=fresh,
        )
    print_result(result, as_json)
    if result.skipped:
        raise Exit(EXIT_INTERRUPTED)
    if all(cell.error for cell in result.cells):
        raise RooflightError(
            "no-cell-measured", "No cell could be measured. The first one: {cause}", cause=result.cells[0].error
        )
