"""Converts a Python caller's arguments to the types that the code expects.

A value that has one meaning is accepted: a NumPy integer, 8.0 or "8" for a whole number, and one item for a list.
Any other raises an error that names the argument.
"""

import os
import reprlib
from collections.abc import Iterable, Mapping
from pathlib import PurePath
from typing import Any, TypeVar

import msgspec

from rooflight.errors import RooflightError

T = TypeVar("T")
_EXPECTED = {int: "a whole number", float: "a number", bool: "True or False", str: "text"}
_MAX_FILE_NAME = 255
_INT64 = range(-(2**63), 2**63)


def invalid_argument(name: str, value: object, expected: str) -> RooflightError:
    """Returns the error for an argument whose value is not what `expected` describes, such as "a path"."""
    return RooflightError(
        "invalid-option",
        "The argument {name} takes {expected}, and got {value}. help() on the function describes its arguments.",
        name=name,
        expected=expected,
        value=reprlib.repr(value),
    )


def as_value(name: str, value: object, kind: type[T]) -> T:
    """Returns one int, float, bool or str. True is not a number, and 1.5 is not a whole one."""
    plain = _unwrap(value)
    try:
        converted = msgspec.convert(plain, kind, strict=False)
        str(converted).encode()  # Text with a lone surrogate could not be stored.
    except (ValueError, OverflowError):
        raise invalid_argument(name, value, _EXPECTED[kind]) from None
    if isinstance(converted, int) and converted not in _INT64:
        raise invalid_argument(name, value, "a number that fits in 64 bits")
    return converted


def as_optional(name: str, value: object, kind: type[T]) -> T | None:
    """Does what `as_value` does, but lets None pass."""
    return None if value is None else as_value(name, value, kind)


def as_items(value: object) -> list[Any]:
    """Returns the items of a list or an array, one value as a list of one, and None as an empty list."""
    plain = _unwrap(value)
    if isinstance(plain, Iterable) and not isinstance(plain, str | bytes | Mapping):
        return list(plain)
    return [] if plain is None else [plain]


def as_list(name: str, value: object, kind: type[T]) -> list[T]:
    """Returns one value, or several, as a list of `kind`."""
    return [as_value(name, item, kind) for item in as_items(value)]


def as_dict(name: str, value: object) -> dict[str, Any]:
    """Returns a mapping whose keys are names, and None as an empty one."""
    if value is None:
        return {}
    if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
        raise invalid_argument(name, value, "a dict whose keys are names")
    return {str(key): item for key, item in value.items()}


def as_path(name: str, value: object) -> str:
    """Returns a path as text."""
    text = str(os.fsdecode(value)) if isinstance(value, str | os.PathLike) else None
    if text is None or "\0" in text:
        raise invalid_argument(name, value, "a path")
    if any(len(part) > _MAX_FILE_NAME for part in PurePath(text).parts):
        raise invalid_argument(name, value, f"a path whose names have at most {_MAX_FILE_NAME} characters")
    return text


def _unwrap(value: object) -> object:
    """Turns the scalars and arrays of NumPy, pandas and PyTorch into Python's own, without importing them."""
    to_list = getattr(value, "tolist", None)
    return to_list() if callable(to_list) and not isinstance(value, type) else value
