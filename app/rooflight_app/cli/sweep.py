"""`rooflight sweep`."""

from typing import TYPE_CHECKING, Annotated

from typer import Context, Exit, Option

from rooflight import units
from rooflight.api.parsing import parse_names, parse_numbers, parse_pairs
from rooflight.errors import RooflightError
from rooflight_app.cli.commands import spec_from
from rooflight_app.cli.options import AsJson, Model, Repeated
from rooflight_app.cli.output import print_json, print_table, say

if TYPE_CHECKING:
    from rooflight.api.types import Cell, Sweep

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
    """Measure every combination. Cells that an earlier sweep finished are reused."""
    from rooflight.api import sweeping
    from rooflight.reporting.progress import progress_bar
    from rooflight.reporting.summary import summarise_sweep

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
    if as_json:
        print_json(summarise_sweep(result))
    else:
        _print(result)
    if result.skipped:
        raise Exit(EXIT_INTERRUPTED)
    if all(cell.error for cell in result.cells):
        raise RooflightError(
            "no-cell-measured", "No cell could be measured. The first one: {cause}", cause=result.cells[0].error
        )


def _print(result: "Sweep") -> None:
    from rooflight.reporting.cells import headline, truths

    say(headline(result), "bold")
    header = ("", "latency>", "output error>", "peak memory>", "mostly limited by", "rotary embedding", "")
    print_table("Sweep", header, (_row(cell, cell in result.front) for cell in result.cells if cell.analysis))
    print_table(
        "Could not be measured", ("", "why"), ((cell.name, str(cell.error)) for cell in result.cells if cell.error)
    )
    say()
    for truth in truths(result):
        say(truth)
    say("Pareto-optimal: no cell of the same size is both faster and more accurate.", "dim")
    if any(cell.resumed for cell in result.cells):
        say("--fresh measures again the cells from an earlier sweep.", "dim")


def _row(cell: "Cell", pareto_optimal: bool) -> tuple[str, ...]:
    assert cell.analysis
    category, share = max(cell.analysis.category_shares.items(), key=lambda item: item[1])
    rotary = [pattern.total for pattern in cell.analysis.patterns if pattern.kind == "rotary_embedding"]
    return (
        cell.name,
        units.ms(cell.latency_ms),
        units.number(cell.output_error, 2),
        units.size(cell.analysis.run.peak_memory_bytes),
        f"{category} ({units.percent(share)})",
        ", ".join(f"{total.verdict.category} ({units.percent(total.share)})" for total in rotary),
        "Pareto-optimal" if pareto_optimal else "",
    )
