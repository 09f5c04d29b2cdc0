"""Tells apart the lines of a chart whose colours are not verdicts."""

from rooflight.reporting.palette import ACCENT, BETTER, NEUTRAL, WORSE

_COLOURS = (ACCENT, BETTER, WORSE, "#c98a1b", NEUTRAL)
_SYMBOLS = ("circle", "square", "diamond", "triangle-up", "triangle-down", "pentagon")


def series_style(index: int) -> tuple[str, str]:
    """Returns a colour and a marker. The two lists differ in length, so that a pair repeats only after thirty."""
    return _COLOURS[index % len(_COLOURS)], _SYMBOLS[index % len(_SYMBOLS)]
