"""`rooflight fix`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from msgspec.structs import replace
from typer import Context, Exit, Option

from rooflight.api.parsing import parse_names
from rooflight.errors import RooflightError
from rooflight_app.cli.commands import spec_from
from rooflight_app.cli.options import AsJson, Model, Repeated
from rooflight_app.cli.output import print_json, print_table, print_warnings, printable, say

if TYPE_CHECKING:
    from rooflight.api.types import FixReport

EXIT_INTERRUPTED = 130
MAX_LAYER_ROWS = 8
_ONLY_HELP = (
    "unlist-weights, zero-denormals, drop-nan-guards, fuse-rotary, fuse-transformer, set-accuracy-level, narrow-dtype "
    "or fix-dims, which is kept whether or not it is faster; or settings."
)
_BUDGET_HELP = "The error that an output may have, by --metric. Without it, only rounding is allowed."
_TIME_HELP = "When it is spent, the best result so far is written. The default is 300."
_KEEP_HELP = "Leave the precision of these nodes or modules alone: a glob, or part of a name."
_NUMERIC = (
    "Predicted gain",
    "Measured gain",
    "Speed",
    "Output error",
    "Error",
    "Error budget",
    "Error added",
    "Time saved",
)


def fix(
    context: Context,
    model: Model,
    out: Annotated[str, Option(metavar="FILE.onnx", help="Where to write the fixed model.")],
    provider: Annotated[str, Option(metavar="A,B", help="Providers. Speed and error are against the first.")] = "cpu",
    only: Annotated[Repeated, Option(metavar="ID", help=_ONLY_HELP)] = None,
    error_budget: Annotated[float | None, Option(metavar="X", help=_BUDGET_HELP)] = None,
    time_budget: Annotated[float | None, Option(metavar="SECONDS", help=_TIME_HELP)] = None,
    keep: Annotated[Repeated, Option(metavar="PATTERN", help=_KEEP_HELP)] = None,
    as_json: AsJson = False,
) -> None:
    """Write a faster copy of a model, within an error budget. Ctrl-C keeps the best result so far."""
    from rooflight.api import fixing
    from rooflight.reporting.progress import progress_bar

    first, *others = parse_names(provider) or [provider]
    spec = replace(spec_from(context, model), provider=first)
    request = fixing.FixRequest(
        only=tuple(name for text in only or () for name in parse_names(text) or [text]),
        error_budget=error_budget,
        time_budget_s=time_budget,
        keep=tuple(keep or ()),
        other_providers=tuple(others),
    )
    with progress_bar() as control:
        report = fixing.fix(spec, out, request, control)
    if as_json:
        print_json(report.to_dict())
    else:
        _print(report)
    if report.stopped == "cancelled":
        raise Exit(EXIT_INTERRUPTED)
    if request.only and not report.kept:
        reasons = [f"{attempt.id}: {attempt.outcome}. {attempt.reason}" for attempt in report.attempts]
        raise RooflightError(
            "no-fix-kept", "Nothing was written. {reasons}", reasons=" ".join(reasons) or report.headline
        )


def _print(report: "FixReport") -> None:
    from rooflight.reporting import fix_facts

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
        print("", *map(printable, code.splitlines()), sep="\n")  # Rich would wrap long lines.


def _print_rows(title: str, rows: Sequence[dict[str, str]], without: str = "") -> None:
    names = [name for name in rows[0] if name != without] if rows else []
    header = [name.lower() + (">" if name in _NUMERIC else "") for name in names]
    print_table(title, header, ([row[name] for name in names] for row in rows))
