"""Shows a progress bar in a terminal or a notebook."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from rooflight.execution.control import Control


@contextmanager
def progress_bar(show: bool = True) -> Iterator[Control]:
    """Yields a control that draws the progress.

    It redraws only when progress is reported, because a background thread that redrew it would disturb the timing.
    """
    console = Console(stderr=True)
    if not show:
        yield Control()
    elif not (console.is_terminal or console.is_jupyter):
        yield _log_waits(console)
    elif console.is_jupyter:
        yield from _in_notebook()
    else:
        columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
        with Progress(*columns, console=console, auto_refresh=False, transient=True) as bar:
            task = bar.add_task("Starting", total=1)
            yield Control(lambda stage, done: bar.update(task, description=stage, completed=done or 0, refresh=True))


def _log_waits(console: Console) -> Control:
    """Prints no bar into a log, and only says when the work is waiting for its turn."""
    printed: set[str] = set()

    def print_once(stage: str) -> None:
        if stage not in printed:
            printed.add(stage)
            console.print(stage, markup=False, highlight=False, soft_wrap=True)

    return Control(on_wait=print_once)


def _in_notebook() -> Iterator[Control]:
    """Draws the bar in plain HTML, because Rich's live display needs ipywidgets in a notebook."""
    from html import escape
    from importlib import import_module

    display = import_module("IPython.display")
    handle = display.display(display.HTML(""), display_id=True)

    def listen(stage: str, done: float | None) -> None:
        value = "" if done is None else f' value="{done:.3f}"'
        handle.update(display.HTML(f"<progress{value}></progress> {escape(stage)}"))

    try:
        yield Control(listen)
    finally:
        handle.update(display.HTML(""))
