"""`rooflight lab`: joins machines into a lab, on which `--on` measures."""

from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from rooflight_app.cli.commands import Command
from rooflight_app.cli.options import AsJson
from rooflight_app.cli.output import print_json, print_table, printable, say
from rooflight_app.cli.verbose import Verbose

if TYPE_CHECKING:
    from rooflight.api.lab import Machine

app = typer.Typer(rich_markup_mode=None, no_args_is_help=True)

KeyFile = Annotated[str, Argument(metavar="KEYFILE", help="The file that lets a machine into the lab.")]
Port = Annotated[int | None, Option(min=1, max=65535, metavar="N", help="The port to listen on, for a firewall.")]


@app.callback()
def lab(verbose: Verbose = False) -> None:
    """Join machines into a lab, to measure with --on."""


@app.command(cls=Command)
def start(
    key_file: KeyFile,
    host: Annotated[
        str | None, Option(metavar="ADDRESS", help="The address by which others reach this machine. Default: loopback.")
    ] = None,
    port: Port = None,
) -> None:
    """Run the hub, and write the key file. With a key file that exists, start that lab again."""
    from rooflight.api import lab

    with suppress(KeyboardInterrupt):
        lab.start(key_file, host, port, _print, partial(_print, prefix="warning: "))


@app.command(cls=Command)
def join(
    key_file: KeyFile,
    name: Annotated[str, Option("--name", metavar="NAME", help="What --on calls this machine.")],
    port: Port = None,
) -> None:
    """Let the lab measure on this machine, until Ctrl-C. Whoever has the key file can run code here."""
    from rooflight.api import lab

    with suppress(KeyboardInterrupt):
        lab.join(key_file, name, port, _print)


@app.command("list", cls=Command)
def list_members(as_json: AsJson = False) -> None:
    """List the members of the lab whose key file is in ROOFLIGHT_LAB, with their providers."""
    from rooflight.api import lab
    from rooflight.api.types import Control

    machines = lab.list_machines(Control())
    if as_json:
        print_json(lab.as_plain_data(machines))
    elif machines:
        print_table("Members", ("name<", "system", "CPU", "providers"), map(_row, machines))
    else:
        say("The lab has no members yet. On each machine, run: rooflight lab join KEYFILE --name NAME")


def _row(machine: "Machine") -> tuple[str, ...]:
    host = machine.environment
    cpu = f"{host.cpu}, {host.cores or 'unknown'} cores"
    return machine.name, host.system, cpu, ", ".join(status.name for status in machine.providers)


def _print(text: str, prefix: str = "") -> None:
    """Lines are left whole, as they often go to a service's log."""
    print(prefix + printable(text))
