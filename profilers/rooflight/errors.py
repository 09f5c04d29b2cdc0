"""The errors that users see."""

import difflib
from collections.abc import Iterable


class RooflightError(Exception):
    """Something could not be done. The message names the cause and the next step, and is shown as it is."""


class Cancelled(RooflightError):
    """The user stopped the work."""

    def __init__(self) -> None:
        super().__init__("Cancelled. Nothing was stored.")


def suggest(mistyped: str, known: Iterable[str]) -> str:
    """The sentence to put after "there is no X": the nearest name, or else the names that exist."""
    names = list(known)
    by_folded = {name.casefold(): name for name in names}
    if near := difflib.get_close_matches(mistyped.casefold(), by_folded, n=1):
        return f"Did you mean '{by_folded[near[0]]}'?"
    if not names:
        return "There are none to choose from."
    return f"Choose from: {', '.join(names[:12])}{', ...' if len(names) > 12 else ''}."
