"""The `rooflight` command, and the one place where errors become exit statuses."""

import io
import os
import sys
from typing import Annotated

import typer

from rooflight.errors import RooflightError
from rooflight.records.diagnostics import name_settings_with
from rooflight_app.cli import compare, confirm, fix, housekeeping, profile, providers, show, sweep
from rooflight_app.cli.output import printable

COULD_NOT = 2

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
app.command()(profile.profile)
app.command()(show.show)
app.command()(show.export)
app.command("import")(show.import_trace)
app.command()(compare.compare)
app.command()(sweep.sweep)
app.command()(fix.fix)
app.command()(confirm.confirm)
app.add_typer(providers.app, name="providers")
app.command()(housekeeping.samples)
app.command()(housekeeping.history)
app.command()(housekeeping.cache)


@app.callback(invoke_without_command=True)
def workbench(
    context: typer.Context,
    port: Annotated[int | None, typer.Option(min=1, max=65535, metavar="N", help="The workbench's port.")] = None,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Do not open a browser.")] = False,
    host: Annotated[
        str,
        typer.Option(help="The address to listen on. Beyond loopback, whatever reaches this machine's files is off."),
    ] = "127.0.0.1",
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Where an ONNX model's time goes, and what limits each op. With no command, opens the workbench."""
    if version:
        from importlib import metadata

        print(f"rooflight {metadata.version('rooflight')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        from rooflight_app.workbench.launch import launch

        launch(port, not no_browser, host)


def main() -> None:
    # NumPy's BLAS would start a thread for each core, to spin beside the worker. Nothing here needs them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # on Windows, a pipe's default encoding cannot hold most names
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    name_settings_with(lambda flag: flag)
    try:
        app(prog_name="rooflight", windows_expand_args=False)
    except RooflightError as error:
        _stop(str(error))
    except MemoryError:
        _stop("There is not enough memory for this. Use smaller dimensions, or close other programs.")
    except Exception as error:
        if os.environ.get("ROOFLIGHT_DEBUG"):
            raise
        _stop(f"{type(error).__name__}: {error}. This is a fault in Rooflight; set ROOFLIGHT_DEBUG=1 and report it.")


def _stop(message: str) -> None:
    print("error:", *map(printable, message.splitlines()), file=sys.stderr)
    sys.exit(COULD_NOT)
