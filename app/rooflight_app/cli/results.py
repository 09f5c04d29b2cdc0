"""Prints a stored result of any kind in a terminal."""

import re
from collections.abc import Sequence

from rooflight.api.results import Result, is_stored
from rooflight.api.types import Comparison, Confirmation, FixReport, Generation, Sweep, Throughput
from rooflight.reporting import (
    cells,
    comparison_facts,
    detail,
    fix_facts,
    generation_facts,
    throughput_facts,
    variant_facts,
)
from rooflight.reporting.summary import summarise_comparison, summarise_sweep
from rooflight.reporting.tiles import Tile
from rooflight_app.cli.output import print_json, print_table, print_warnings, printable, say

MAX_BLOCKS_SHOWN = 12
MAX_LAYER_ROWS = 8
_FIGURE = re.compile(r"(|unknown|-?[\d,.]+(e-?\d+)?( ?(×|%|µs|ms|s|[kMGT]?B))?|\d+( / \d+)+)")


def print_result(result: Result, as_json: bool) -> None:
    if as_json:
        print_json(_as_json(result))
        return
    if isinstance(result, Comparison):
        _print_comparison(result)
    elif isinstance(result, Sweep):
        _print_sweep(result)
    elif isinstance(result, FixReport):
        _print_fix(result)
    elif isinstance(result, Throughput):
        _print_throughput(result)
    elif isinstance(result, Generation):
        _print_generation(result)
    else:
        _print_experiment(result)
    if is_stored(result.id):
        say()
        say(f"To share it: rooflight export {result.id} --to report.html", "dim")


def _as_json(result: Result) -> object:
    if isinstance(result, Comparison):
        return summarise_comparison(result)
    if isinstance(result, Sweep):
        return summarise_sweep(result)
    if isinstance(result, Throughput):
        return throughput_facts.summarise(result)
    if isinstance(result, Generation):
        return generation_facts.summarise(result)
    return result.to_dict() if isinstance(result, FixReport) else result


def _print_comparison(comparison: Comparison) -> None:
    for sentence in comparison.sentences:
        say(sentence, "bold")
    say(comparison.method, "dim")
    _print_rows("Where the difference comes from", comparison_facts.block_rows(comparison)[:MAX_BLOCKS_SHOWN])
    print_table("What changed", ("",), ([text] for text in comparison.differences))
    _print_rows("Gate", comparison_facts.gate_rows(comparison))
    print_warnings(comparison.warnings)


def _print_sweep(sweep: Sweep) -> None:
    say(cells.headline(sweep), "bold")
    _print_rows("Sweep", cells.rows(sweep))
    print_table("Could not be measured", ("", "why"), ((cell.name, cell.error) for cell in sweep.cells if cell.error))
    say()
    for truth in cells.effective_dtypes(sweep):
        say(truth)
    for line in cells.legend(sweep):
        say(line, "dim")
    if any(cell.resumed for cell in sweep.cells):
        say("--fresh measures again the cells from an earlier sweep.", "dim")
    print_warnings(sweep.warnings)


def _print_fix(report: FixReport) -> None:
    say(fix_facts.title(report), "bold")
    say(report.headline)
    for tile in fix_facts.tiles(report)[1:]:  # The headline has the speed.
        say(f"  {tile.name}: {tile.figure} {tile.note}".rstrip())
    if variations := fix_facts.variations(report):
        say(f"  {variations}")
    attempts = fix_facts.attempt_rows(report)
    _print_rows("Tried, each on top of those kept before it", attempts, without="Why")
    say()
    reasons = [f"{row['Fix']}: {row['Outcome']}. {row['Why']}" for row in attempts if row["Outcome"] != "kept"]
    for line in dict.fromkeys([*reasons, *fix_facts.other_attempts(report)]):
        say(line, "dim")
    _print_rows(
        "Speed against error: give a row's budget in --error-budget to aim for it", fix_facts.curve_rows(report)
    )
    layers = fix_facts.one_recipe_per_layer(report)
    title = f"The layers that add the most error, of {len(layers):,} (--json has them all)"
    _print_rows(title, fix_facts.layer_rows(layers[:MAX_LAYER_ROWS]))
    print_warnings(report.warnings)
    if code := report.code():
        say()
        say(f"Wrote {' and '.join(report.files)}", "bold")
        say(f"{fix_facts.settings(report)}. To load it so:")
        _print_code(code)


def _print_experiment(confirmation: Confirmation) -> None:
    _print_rows(f"{confirmation.subject}; verdict: {confirmation.bound}", detail.trial_rows(confirmation))
    say()
    say(confirmation.text)
    print_warnings(confirmation.warnings)


def _print_throughput(result: Throughput) -> None:
    say(variant_facts.title(result.variants), "dim")
    say(throughput_facts.headline(result), "bold")
    _print_tiles(throughput_facts.tiles(result)[1:])  # The headline has the rate.
    _print_rows("Settings", throughput_facts.rows(result))
    _print_notes([*throughput_facts.unmeasured(result), *throughput_facts.notes(result)])
    print_warnings(result.warnings)
    if result.code:
        say()
        say(" ".join(["How to serve it so.", *throughput_facts.code_notes(result)]), "bold")
        _print_code(result.code)


def _print_generation(result: Generation) -> None:
    say(variant_facts.title(result.variants), "dim")
    for headline in generation_facts.headlines(result):
        say(headline, "bold")
    _print_tiles(generation_facts.tiles(result))
    _print_rows("Sides", generation_facts.rows(result))
    _print_rows("Tokens a second as the cache grows", generation_facts.rate_rows(result))
    for name, text in generation_facts.texts(result).items():
        say()
        say(name, "bold")
        for line in text.splitlines():
            say(line)
    _print_notes(generation_facts.notes(result))
    print_warnings(result.warnings)


def _print_tiles(tiles: Sequence[Tile]) -> None:
    for tile in tiles:
        say(f"  {tile.name}: {tile.figure} ({tile.note})")


def _print_notes(notes: Sequence[str]) -> None:
    say()
    for note in notes:
        say(note, "dim")


def _print_code(code: str) -> None:
    print("", *map(printable, code.splitlines()), sep="\n")  # Rich would wrap long lines.


def _print_rows(title: str, rows: Sequence[dict[str, str]], without: str = "") -> None:
    """Columns that hold only figures are aligned on the right."""
    names = [name for name in rows[0] if name != without] if rows else []
    header = [_heading(name) + (">" if all(_FIGURE.fullmatch(row[name]) for row in rows) else "") for name in names]
    print_table(title, header, ([row[name] for name in names] for row in rows))


def _heading(name: str) -> str:
    """Headings are in lower case, apart from the letters of a comparison's sides."""
    return name[0].lower() + name[1:] if name[1:2].islower() else name
