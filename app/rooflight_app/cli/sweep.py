"""`rooflight sweep`."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from rooflight import units
from rooflight.errors import RooflightError
from rooflight_app.cli.options import AsJson, Several, listed, pairs, takes_spec, whole_number
from rooflight_app.cli.output import print_json, print_table, say

if TYPE_CHECKING:
    from rooflight.experiments.compare.results import Cell, Sweep
    from rooflight.records.spec import RunSpec


@takes_spec
def sweep(
    spec: "RunSpec",
    provider: Annotated[str, Option(metavar="A,B", help="Providers.")] = "cpu",
    dtype: Annotated[str, Option(metavar="X,Y", help="Dtypes.")] = "as-is",
    dim: Annotated[Several, Option(metavar="NAME=1,2,4", help="Sizes of an open dimension.")] = None,
    threads: Annotated[str | None, Option(metavar="1,2,4", help="Thread counts.")] = None,
    tokens: Annotated[str | None, Option(metavar="1,128,512", help="A decoder's token counts.")] = None,
    fresh: Annotated[bool, Option("--fresh", help="Measure again the cells that an earlier sweep finished.")] = False,
    as_json: AsJson = False,
) -> None:
    """Measure every combination. A rerun resumes."""
    from rooflight.experiments.sweep import Axes, sweep
    from rooflight.reporting.progress import progress_bar
    from rooflight.reporting.summary import summarise_sweep

    dims = {name: _numbers(sizes, f"--dim {name}") for name, sizes in pairs(dim, "--dim", "NAME=1,2,4").items()}
    axes = Axes(listed(provider), listed(dtype), dims, _numbers(threads, "--threads"), _numbers(tokens, "--tokens"))
    with progress_bar() as control:
        result = sweep(spec, axes, control, fresh)
    if as_json:
        print_json(summarise_sweep(result))
    else:
        _print(result)
    if all(cell.error for cell in result.cells):
        raise RooflightError(f"No cell could be measured. The first one: {result.cells[0].error}")


def _numbers(text: str | None, what: str) -> list[int]:
    return [whole_number(part, what) for part in listed(text)]


def _print(result: "Sweep") -> None:
    from rooflight.reporting.cells import headline, truths

    say(headline(result), "bold")
    header = ("", "latency>", "output error>", "peak memory>", "mostly limited by", "rotary embedding", "")
    print_table("Sweep", header, (_row(cell, cell in result.front) for cell in result.cells if cell.analysis))
    print_table("Could not be measured", ("", "why"), ((cell.name, cell.error) for cell in result.cells if cell.error))
    say()
    for truth in truths(result):
        say(truth)
    say("On the front: no cell of the same size is both faster and more accurate.", "dim")
    if any(cell.resumed for cell in result.cells):
        say("--fresh measures again the cells from an earlier sweep.", "dim")


def _row(cell: "Cell", on_front: bool) -> tuple[str, ...]:
    assert cell.analysis
    bound, share = max(cell.analysis.bound_shares.items(), key=lambda item: item[1])
    rotary = [pattern.total for pattern in cell.analysis.patterns if pattern.kind == "rotary_embedding"]
    return (
        cell.name,
        units.ms(cell.latency_ms),
        units.number(cell.output_error, 2),
        units.size(cell.analysis.run.peak_memory_bytes),
        f"{bound} ({units.percent(share)})",
        ", ".join(f"{total.verdict.bound} ({units.percent(total.share)})" for total in rotary),
        "on the front" if on_front else "",
    )
