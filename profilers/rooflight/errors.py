"""The errors that users see."""

import difflib
from collections.abc import Iterable

from rooflight.records.diagnostics import Diagnostic, diagnostic


class RooflightError(Exception):
    """Something could not be done. The message names the cause and the next step.

    Attributes:
        diagnostic: The error's code and parameters, from which the message is made.
    """

    def __init__(self, code: str | Diagnostic, template: str | None = None, /, **parameters: object) -> None:
        """Takes the arguments of `diagnostic`, a finished diagnostic, or a plain message alone."""
        if isinstance(code, Diagnostic):
            self.diagnostic = code
        elif template is None:
            self.diagnostic = diagnostic("error", "{message}", message=code)
        else:
            self.diagnostic = diagnostic(code, template, **parameters)
        super().__init__(self.diagnostic)

    @property
    def code(self) -> str:
        return self.diagnostic.code


class Cancelled(BaseException):
    """The user stopped the work. Like KeyboardInterrupt it is no error, so code that handles errors lets it pass."""

    def __init__(self, what_remains: str = "Nothing was stored.") -> None:
        super().__init__(f"Cancelled. {what_remains}")


def suggest(mistyped: str, known: Iterable[str]) -> str:
    """The sentence to put after "there is no X": the nearest name, or else the names that exist."""
    names = list(known)
    by_folded = {name.casefold(): name for name in names}
    if near := difflib.get_close_matches(mistyped.casefold(), by_folded, n=1):
        return f"Did you mean '{by_folded[near[0]]}'?"
    if not names:
        return "There are none to choose from."
    return f"Choose from: {', '.join(names[:12])}{', ...' if len(names) > 12 else ''}."
