"""`rooflight fix`."""

from typing import Annotated

from msgspec.structs import replace
from typer import Context, Exit, Option

from rooflight.api.parsing import parse_names
from rooflight.errors import RooflightError
from rooflight_app.cli.commands import spec_from
from rooflight_app.cli.options import AsJson, Model, Repeated

EXIT_INTERRUPTED = 130
_ONLY_HELP = (
    "unlist-weights, zero-denormals, drop-nan-guards, fuse-rotary, fuse-transformer, set-accuracy-level, narrow-dtype "
    "or fix-dims, which is kept whether or not it is faster; or settings."
)
_BUDGET_HELP = "The error that an output may have, by --metric. Without it, only rounding is allowed."
_TIME_HELP = "When it is spent, the best result so far is written. The default is 300."
_KEEP_HELP = "Leave the precision of these nodes or modules alone: a glob, or part of a name."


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
    from rooflight_app.cli.results import print_result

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
    print_result(report, as_json)
    if report.stopped == "cancelled":
        raise Exit(EXIT_INTERRUPTED)
    if request.only and not report.kept:
        reasons = [f"{attempt.id}: {attempt.outcome}. {attempt.reason}" for attempt in report.attempts]
        raise RooflightError(
            "no-fix-kept", "Nothing was written. {reasons}", reasons=" ".join(reasons) or report.headline
        )
