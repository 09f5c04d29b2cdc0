"""Parses what a user types into a flag or a text box. `setting` is the front end's name for it, for the error."""

import re
from collections.abc import Iterable

from rooflight.errors import RooflightError

_WHOLE_NUMBER = re.compile(r"[0-9]{1,18}")  # Any 18 digits fit in an int64.
_SHAPE_SEPARATOR = re.compile(r"\s*[xX×,]\s*|\s+")


def parse_number(text: str, setting: str) -> int:
    """Parses a whole number that is not negative."""
    if not _WHOLE_NUMBER.fullmatch(text.strip()):
        raise RooflightError(
            "not-a-number", "{setting} takes a whole number, and got '{text}'.", setting=setting, text=text
        )
    return int(text)


def parse_numbers(text: str | None, setting: str) -> list[int]:
    """Parses whole numbers that are separated by commas or spaces."""
    words = (text or "").replace(",", " ").split()
    if not all(map(_WHOLE_NUMBER.fullmatch, words)):
        raise RooflightError(
            "not-a-number-list",
            "{setting} takes whole numbers, such as 1,16,256, and got '{text}'.",
            setting=setting,
            text=text,
        )
    return [int(word) for word in words]


def parse_shape(text: str, setting: str) -> tuple[int, ...]:
    """Parses a shape such as 1x3x224x224 or [1, 3, 224, 224]. A shape with no sizes is a scalar's."""
    inside = text.strip("[]() \t\n")
    sizes = _SHAPE_SEPARATOR.split(inside) if inside else []
    if not all(map(_WHOLE_NUMBER.fullmatch, sizes)):
        raise RooflightError(
            "not-a-shape",
            "{setting} takes a shape of whole numbers, such as 1x3x224x224, and got '{text}'.",
            setting=setting,
            text=text,
        )
    return tuple(int(size) for size in sizes)


def parse_names(text: str | None) -> list[str]:
    """Parses names that are separated by commas."""
    return [name.strip() for name in (text or "").split(",") if name.strip()]


def parse_pairs(
    texts: Iterable[str] | None, setting: str, form: str, *, values_hold_equals: bool = False
) -> dict[str, str]:
    """Parses NAME=VALUE pairs. A name may hold "=", as a tensor's can, unless it is the values that may."""
    pairs = {}
    for text in texts or ():
        name, equals, value = text.partition("=") if values_hold_equals else text.rpartition("=")
        if not name or not equals:
            raise RooflightError(
                "not-a-pair", "{setting} takes {form}, and got '{text}'.", setting=setting, form=form, text=text
            )
        pairs[name] = value
    return pairs
