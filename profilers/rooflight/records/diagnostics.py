"""Warnings and errors as data: a code for programs to test, and a template that each front end words for its users.

In a template, `{name}` is a parameter, `{name:ms}` is a parameter in a unit, and `{--flag}` is one of the user's
settings. A parameter is only ever substituted, never read as a template, so text from a model stays text.

Workers import this module, so it needs the standard library alone.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from rooflight import units

# Settings whose Python argument is not simply the flag's name with underscores.
_PYTHON_ARGUMENTS = {
    "--dim": "dims",
    "--shape": "shapes",
    "--option": "options",
    "--interval": "interval_ms",
    "--timeout": "timeout_s",
    "--memory-limit": "memory_limit_gb",
}
_PLACEHOLDER = re.compile(r"\{(--[a-z0-9-]+|\w+)(?::(\w+))?\}")
_UNITS: Mapping[str, Callable[[float], str]] = {
    "ms": units.ms,
    "size": units.size,
    "percent": units.percent,
    "number": units.number,
    "count": lambda count: f"{count:,}",
}


@dataclass(frozen=True)
class Diagnostic:
    code: str  # such as "machine-busy"; it stays the same when the words change
    template: str  # the cause, then the next step
    parameters: dict[str, Any] = field(default_factory=dict)  # JSON values
    causes: dict[str, "Diagnostic"] = field(default_factory=dict)  # parameters that are diagnostics themselves

    def __str__(self) -> str:
        return _PLACEHOLDER.sub(self._fill, self.template)

    def _fill(self, placeholder: re.Match[str]) -> str:
        name, unit = placeholder.groups()
        if name.startswith("--"):
            return setting_name(name)
        value = self.causes.get(name) or self.parameters.get(name, placeholder[0])
        if value is None:
            return units.UNKNOWN
        return _UNITS[unit](value) if unit in _UNITS and isinstance(value, int | float) else str(value)


def diagnostic(code: str, template: str, /, **parameters: object) -> Diagnostic:
    """A parameter may be a number, text, a diagnostic or a `RooflightError`. Anything else is kept as its text."""
    values: dict[str, Any] = {}
    causes: dict[str, Diagnostic] = {}
    for name, given in parameters.items():
        value = getattr(given, "diagnostic", given)
        if isinstance(value, Diagnostic):
            causes[name] = value
        else:
            values[name] = value if value is None or type(value) in (str, int, float, bool) else str(value)
    return Diagnostic(code, template, values, causes)


def python_argument(flag: str) -> str:
    """How a Python caller gives a setting: "--dim" is "dims="."""
    return _PYTHON_ARGUMENTS.get(flag, flag.removeprefix("--").replace("-", "_")) + "="


_name_setting: Callable[[str], str] = python_argument


def name_settings_with(name_setting: Callable[[str], str]) -> None:
    """Called once by a front end as it starts, with its own word for each flag. A process has one front end."""
    global _name_setting
    _name_setting = name_setting


def setting_name(flag: str) -> str:
    """The flag, the Python argument or the page's control, whichever this process's user has."""
    return _name_setting(flag)
