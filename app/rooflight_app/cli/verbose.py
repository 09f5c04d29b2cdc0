"""`-v`: logs what is happening, with tracebacks, on stderr."""

import logging
from typing import Annotated

from typer import Option

from rooflight_app.cli.output import printable

_LOGGERS = ("rooflight", "rooflight_app")


class _PrintableFormatter(logging.Formatter):
    """Escapes control codes, as a worker's output can quote a model's names."""

    def format(self, record: logging.LogRecord) -> str:
        return "\n".join(printable(line.expandtabs()) for line in super().format(record).splitlines())


def start_logging(verbose: bool) -> None:
    """Sends Rooflight's debug log to stderr if `verbose`. A second call adds nothing."""
    if not verbose:
        return
    handler = logging.StreamHandler()
    handler.setFormatter(_PrintableFormatter("%(asctime)s.%(msecs)03d %(name)s: %(message)s", "%H:%M:%S"))
    for logger in map(logging.getLogger, _LOGGERS):
        logger.setLevel(logging.DEBUG)
        logger.handlers = [handler]
        logger.propagate = False


Verbose = Annotated[
    bool,
    Option(
        "-v",
        "--verbose",
        help="Log what is happening, with a worker's output and any traceback.",
        callback=start_logging,
        expose_value=False,
        is_eager=True,
    ),
]
