"""`rooflight providers`: what can run here, and how to get the rest."""

from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from rooflight_app.cli.commands import Command
from rooflight_app.cli.options import AsJson
from rooflight_app.cli.output import print_json, print_table, say
from rooflight_app.cli.verbose import Verbose

if TYPE_CHECKING:
    from rooflight.api.types import ProviderStatus

app = typer.Typer(rich_markup_mode=None)


@app.callback(invoke_without_command=True)
def providers(
    context: typer.Context,
    python: Annotated[str | None, Option(metavar="PATH", help="Look in this interpreter instead.")] = None,
    as_json: AsJson = False,
    verbose: Verbose = False,
) -> None:
    """List the providers that run here, and why the rest do not."""
    if context.invoked_subcommand is not None:
        return
    from rooflight.api.providers import list_providers
    from rooflight.reporting.progress import progress_bar

    with progress_bar() as control:
        statuses = list_providers(control, python=python)
    if as_json:
        print_json(statuses)
        return
    ready = [(s.name, s.runtime or "", _devices(s), s.timing, ", ".join(s.caveats)) for s in statuses if s.available]
    print_table("Available", ("provider", "runtime", "devices", "what is timed", "caveats"), ready)
    print_table("Not available", ("provider", "why"), [(s.name, str(s.reason)) for s in statuses if not s.available])


@app.command(cls=Command)
def install(
    name: Annotated[str, Argument(metavar="NAME", help="The provider.")],
    wheel: Annotated[str | None, Option(metavar="PACKAGE", help="Which wheel to take, if several have it.")] = None,
) -> None:
    """Put a provider's wheel into a private environment, which profiles on that provider then use."""
    from rooflight.api.providers import install_provider
    from rooflight.reporting.progress import progress_bar

    with progress_bar() as control:
        status = install_provider(name, control, wheel=wheel)
    say(f"Installed in {status.python}")
    if status.available:
        say(f"{status.title} runs, on {status.runtime}. Use it with --provider {status.name}.")
    else:
        say(f"warning: {status.reason}", "yellow")


def _devices(status: "ProviderStatus") -> str:
    return ", ".join(each.id if each.name == each.id else f"{each.id} ({each.name})" for each in status.devices)
