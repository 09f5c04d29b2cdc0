"""The `rooflight` command, and the one place where errors become exit statuses."""

import errno
import gc
import logging
import os
import signal
import sys
from typing import Annotated, NoReturn

import typer

from rooflight.errors import RooflightError
from rooflight.records.diagnostics import name_settings_with
from rooflight_app.cli import compare, confirm, doctor, fix, housekeeping, lab, profile, providers, serving, show, sweep
from rooflight_app.cli.commands import Command, MeasuringCommand
from rooflight_app.cli.output import printable
from rooflight_app.cli.streams import prepare_streams
from rooflight_app.cli.verbose import Verbose, start_logging

EXIT_FAILED = 2

log = logging.getLogger(__name__)

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
app.command(cls=MeasuringCommand)(profile.profile)
app.command(cls=Command)(show.show)
app.command(cls=Command)(show.export)
app.command("import", cls=Command)(show.import_trace)
app.command(cls=MeasuringCommand)(compare.compare)
app.command(cls=MeasuringCommand)(sweep.sweep)
app.command(cls=MeasuringCommand)(fix.fix)
app.command(cls=MeasuringCommand)(serving.throughput)
app.command(cls=MeasuringCommand)(serving.generate)
app.command(cls=Command)(confirm.confirm)
app.add_typer(providers.app, name="providers")
app.command(cls=Command)(doctor.doctor)
app.add_typer(lab.app, name="lab")
app.command(cls=Command)(housekeeping.samples)
app.command(cls=Command)(housekeeping.history)
app.command(cls=Command)(housekeeping.cache)


@app.callback(invoke_without_command=True)
def workbench(
    context: typer.Context,
    port: Annotated[int | None, typer.Option(min=1, max=65535, metavar="N", help="The workbench's port.")] = None,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Do not open a browser.")] = False,
    host: Annotated[
        str,
        typer.Option(help="The address to listen on. Beyond loopback, local paths and installs are turned off."),
    ] = "127.0.0.1",
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
    verbose: Verbose = False,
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
    """Runs the command in `sys.argv`, and exits with its status."""
    # NumPy's BLAS would start a thread for each core, and they would take CPU time from the worker.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(100_000)  # A large graph is millions of objects that all stay alive.
    prepare_streams()
    _clean_up_when_terminated()
    name_settings_with(lambda flag: flag)
    start_logging(bool(os.environ.get("ROOFLIGHT_DEBUG")))
    try:
        app(prog_name="rooflight", windows_expand_args=False)
    except RooflightError as error:
        _exit_with_error(str(error))
    except MemoryError:
        _exit_with_error("There is not enough memory for this. Use smaller dimensions, or close other programs.")
    except Exception as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            _exit_with_error("The disk is full. Free some space, for example with `rooflight cache --clear`.")
        if isinstance(error, OSError) and error.errno in (errno.ENAMETOOLONG, errno.EACCES, errno.ELOOP):
            _exit_with_error(f"Could not use {error.filename}: {error.strerror}. Check the path and its permissions.")
        _exit_with_error(
            f"{type(error).__name__}: {error}. This is a bug in Rooflight. Run it again with -v, and report the log."
        )


def _clean_up_when_terminated() -> None:
    """Turns SIGTERM and a closed terminal into an exception, so that workers are stopped and drafts removed."""
    for number in [signal.SIGTERM] if sys.platform == "win32" else [signal.SIGTERM, signal.SIGHUP]:
        if signal.getsignal(number) == signal.SIG_DFL:  # nohup ignores SIGHUP, and that must hold.
            signal.signal(number, _exit_on_signal)


def _exit_on_signal(number: int, _frame: object) -> NoReturn:
    signal.signal(number, signal.SIG_IGN)  # `timeout` sends it twice, and the second would cut the cleaning short.
    sys.exit(128 + number)


def _exit_with_error(message: str) -> NoReturn:
    """Reports the exception that is being handled, and exits."""
    log.debug("The command failed", exc_info=True)
    print("error:", *map(printable, message.splitlines()), file=sys.stderr)
    sys.exit(EXIT_FAILED)
