"""`rooflight fix`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from rooflight import units
from rooflight.errors import RooflightError
from rooflight_app.cli.options import AsJson, Several, listed, takes_spec
from rooflight_app.cli.output import print_json, print_table, print_warnings, say

if TYPE_CHECKING:
    from rooflight.experiments.fix.results import Attempt, FixReport
    from rooflight.records.spec import RunSpec

_ONLY = "fuse-rotary, narrow-dtype, fuse-transformer or fix-dims. It is written whether or not it is faster."
_BUDGET = "The relative L2 by which an output may change. Without it, only rounding is allowed."


@takes_spec
def fix(
    spec: "RunSpec",
    out: Annotated[str, Option(metavar="FILE.onnx", help="Where to write the fixed model.")],
    only: Annotated[Several, Option(metavar="ID", help=_ONLY)] = None,
    error_budget: Annotated[float | None, Option(metavar="X", help=_BUDGET)] = None,
    as_json: AsJson = False,
) -> None:
    """Try fixes on a copy, and keep those that measurably help."""
    from rooflight.experiments.fix.trial import try_fixes
    from rooflight.reporting.progress import progress_bar

    named = tuple(each for text in only or () for each in listed(text) or [text])
    with progress_bar() as control:
        report = try_fixes(spec, Path(out), named, error_budget, control)
    if as_json:
        print_json(report.to_dict())
    else:
        _print(report)
    if named and not report.kept:
        reasons = (f"{attempt.id}: {attempt.outcome}. {attempt.reason}" for attempt in report.attempts)
        raise RooflightError(f"Nothing was written. {' '.join(reasons)}")


def _print(report: "FixReport") -> None:
    say(f"{report.model} on {report.provider}", "bold")
    say(report.headline)
    header = ("fix", "outcome", "predicted gain>", "measured gain>", "speed>", "output error>", "change")
    print_table("Tried, each on top of those kept before it", header, (_row(a) for a in report.attempts if a.change))
    say()
    for attempt in report.attempts:
        if attempt.outcome in ("rejected", "failed", "not applicable"):
            variant = f" ({attempt.change.partition(':')[0]})" if attempt.change else ""
            say(f"{attempt.id}{variant}: {attempt.outcome}. {attempt.reason}", "dim")
    if any(attempt.id == "narrow-dtype" and attempt.predicted_ms is not None for attempt in report.attempts):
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
