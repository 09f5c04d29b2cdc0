"""Printing. Whatever comes from a model or a user is printed as text: never as markup, never as a control code."""

import re
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console
    from rich.text import Text

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_PIPE_WIDTH = 140


def printable(text: str) -> str:
    return _CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def print_json(report: object) -> None:
    import msgspec

    print(msgspec.json.format(msgspec.json.encode(report), indent=1).decode())


def say(text: str = "", style: str = "") -> None:
    _console().print(styled(text, style))


def styled(text: str, style: str = "") -> "Text":
    from rich.text import Text

    return Text(printable(text), style)


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence["str | Text"]]) -> None:
    """A heading that ends in ">" is of a column of figures, which is set to the right."""
    from rich import box
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True, header_style="dim")
    for name in header:
        figures = name.endswith(">")
        heading = styled(name.removesuffix(">"))
        table.add_column(heading, justify="right" if figures else "left", no_wrap=figures, overflow="fold")
    for row in rows:
        table.add_row(*(styled(cell) if isinstance(cell, str) else cell for cell in row))
    if table.row_count:
        say()
        say(title, "bold")
        _console().print(table)


def print_warnings(warnings: Sequence[str]) -> None:
    if warnings:
        say()
    for warning in warnings:
        say(f"warning: {warning}", "yellow")


def _console() -> "Console":
    from rich.console import Console

    return Console(width=None if sys.stdout.isatty() else _PIPE_WIDTH, highlight=False)
