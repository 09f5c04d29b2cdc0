"""`rooflight doctor`: check Rooflight's own method on this machine."""

from typing import Annotated

import typer
from typer import Option

from rooflight_app.cli.options import AsJson, Repeated, make_spec
from rooflight_app.cli.output import print_json, printable

EXIT_CHECK_FAILED = 1


def doctor(
    provider: Annotated[
        Repeated, Option(metavar="NAME", help="A provider to check. By default, every one that is available.")
    ] = None,
    device: Annotated[str | None, Option(metavar="D", help="Its device or adapter: see `rooflight providers`.")] = None,
    option: Annotated[Repeated, Option(metavar="KEY=VALUE", help="One of the provider's own options.")] = None,
    python: Annotated[str | None, Option(metavar="PATH", help="An interpreter with your own runtime build.")] = None,
    threads: Annotated[int | None, Option(metavar="N", help="Threads for one inference.")] = None,
    as_json: AsJson = False,
) -> None:
    """Check that outputs, times, verdicts and ceilings can be trusted here. Exits with 1 if a check fails."""
    from rooflight.api.checkups import examine_providers
    from rooflight.reporting.doctor_report import DoctorReport
    from rooflight.reporting.progress import progress_bar

    spec = make_spec(device=device, option=option, python=python, threads=threads)
    with progress_bar() as control:
        report = DoctorReport(examine_providers(provider or (), spec, control))
    if as_json:
        print_json(report.to_dict())
    else:
        print(*map(printable, str(report).split("\n")), sep="\n")
    if not report.ok:
        raise typer.Exit(EXIT_CHECK_FAILED)
