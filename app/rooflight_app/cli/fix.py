"""`rooflight fix`."""

from typing import TYPE_CHECKING, Annotated

from typer import Context, Option

from rooflight import units
from rooflight.api.parsing import parse_names
from rooflight.errors import RooflightError
from rooflight_app.cli.commands import spec_from
from rooflight_app.cli.options import AsJson, Model, Repeated
from rooflight_app.cli.output import print_json, print_table, print_warnings, say

if TYPE_CHECKING:
    from rooflight.api.types import Attempt, FixReport

_ONLY_HELP = "fuse-rotary, narrow-dtype, fuse-transformer or fix-dims. It is kept whether or not it is faster."
_BUDGET_HELP = "The relative L2 error that an output may have. Without it, only rounding is allowed."


def fix(
    context: Context,
    model: Model,
    out: Annotated[str, Option(metavar="FILE.onnx", help="Where to write the fixed model.")],
    only: Annotated[Repeated, Option(metavar="ID", help=_ONLY_HELP)] = None,
    error_budget: Annotated[float | None, Option(metavar="X", help=_BUDGET_HELP)] = None,
    as_json: AsJson = False,
) -> None:
    """Try fixes on a copy, and keep those that measurably help."""
    from rooflight.api import fixing
    from rooflight.reporting.progress import progress_bar

    named = [name for text in only or () for name in parse_names(text) or [text]]
    with progress_bar() as control:
        report = fixing.fix(spec_from(context, model), out, control, only=named, error_budget=error_budget)
    if as_json:
        print_json(report.to_dict())
    else:
        _print(report)
    if named and not report.kept:
        reasons = (f"{attempt.id}: {attempt.outcome}. {attempt.reason}" for attempt in report.attempts)
        raise RooflightError("no-fix-kept", "Nothing was written. {reasons}", reasons=" ".join(reasons))


def _print(report: "FixReport") -> None:
    from rooflight.api.fixing import DTYPE_FIX

    say(f"{report.model} on {report.provider}", "bold")
    say(report.headline)
    header = ("fix", "outcome", "predicted gain>", "measured gain>", "speed>", "output error>", "change")
    print_table("Tried, each on top of those kept before it", header, (_row(a) for a in report.attempts if a.change))
    say()
    for attempt in report.attempts:
        if attempt.outcome in ("rejected", "failed", "not applicable"):
            variant = f" ({attempt.change.partition(':')[0]})" if attempt.change else ""
            say(f"{attempt.id}{variant}: {attempt.outcome}. {attempt.reason}", "dim")
    if any(attempt.id == DTYPE_FIX and attempt.predicted_ms is not None for attempt in report.attempts):
        say("A dtype's predicted gain counts weight traffic alone, and not faster arithmetic.", "dim")
    for attempt in report.kept:
        for note in attempt.notes:
            say(f"{attempt.id}: {note}")
    print_warnings(report.warnings)
    if report.files:
        say()
        say(f"Wrote {' and '.join(report.files)}", "bold")


def _row(attempt: "Attempt") -> tuple[str, ...]:
    gain = attempt.gain
    return (
        attempt.id,
        attempt.outcome,
        "" if attempt.predicted_ms is None else units.ms(attempt.predicted_ms),
        units.ms(gain.saved_ms) if gain else "",
        f"{gain.speedup:.2f}×" if gain else "",
        "" if attempt.output_error is None else units.number(attempt.output_error, 2),
        attempt.change,
    )
