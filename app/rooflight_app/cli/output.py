"""Prints to a terminal. Text from a model or a user is never read as markup or as a control code."""

import re
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console
    from rich.text import Text

_CONTROL_CODES = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_PIPE_WIDTH = 140


def printable(text: str) -> str:
    """Escapes the characters that a terminal would act on."""
    return _CONTROL_CODES.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def print_json(report: object) -> None:
    import msgspec

    print(msgspec.json.format(msgspec.json.encode(report), indent=1).decode())


def say(text: object = "", style: str = "") -> None:
    _console().print(styled(str(text), style))


def styled(text: str, style: str = "") -> "Text":
    from rich.text import Text

    return Text(printable(text), style)


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence["str | Text"]]) -> None:
    """Prints a table, unless it has no rows. A heading that ends in ">" marks a right-aligned column of numbers.

    One that ends in "<" marks text that must stay on one line, such as an id to copy.
    """
    from rich import box
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True, header_style="dim")
    table.show_header = any(header)
    for name in header:
        numeric = name.endswith(">")
        heading = styled(name.removesuffix(">").removesuffix("<"))
        table.add_column(
            heading, justify="right" if numeric else "left", no_wrap=name.endswith((">", "<")), overflow="fold"
        )
    for row in rows:
        table.add_row(*(styled(cell) if isinstance(cell, str) else cell for cell in row))
    if table.row_count:
        say()
        say(title, "bold")
        _console().print(table)


def print_warnings(warnings: Sequence[object]) -> None:
    if warnings:
        say()
    for warning in warnings:
        say(f"warning: {warning!s}", "yellow")


def _console() -> "Console":
    from rich.console import Console

    return Console(width=None if sys.stdout.isatty() else _PIPE_WIDTH, highlight=False)
