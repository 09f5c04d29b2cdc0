"""Turns tasks and results into JSON and back, by their type annotations.

msgspec would do this, but a worker may run under the user's own interpreter, which need not have it. The types that
may travel are dataclasses, paths, lists, tuples, dicts with text keys, `X | None`, and JSON's own.
"""

import dataclasses
import json
import types
from functools import cache
from pathlib import Path
from typing import Any, Union, get_args, get_origin, get_type_hints


def encode(value: object) -> str:
    return json.dumps(value, default=_to_plain)


def convert(plain: Any, annotation: Any) -> Any:
    """Builds a value of the annotated type from parsed JSON."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if plain is None:
        return None
    if origin in (types.UnionType, Union):
        return convert(plain, arguments[0])
    if origin is dict:
        return {key: convert(item, arguments[1]) for key, item in plain.items()}
    if origin is list or (origin is tuple and arguments[-1] is ...):
        return origin(convert(item, arguments[0]) for item in plain)
    if origin is tuple:
        return tuple(map(convert, plain, arguments))
    if isinstance(annotation, type) and dataclasses.is_dataclass(annotation):
        field_types = _field_types(annotation)
        return annotation(**{name: convert(item, field_types[name]) for name, item in plain.items()})
    return Path(plain) if annotation is Path else plain


_field_types = cache(get_type_hints)


def _to_plain(value: object) -> object:
    if isinstance(value, Path):
        return str(value)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    raise TypeError(f"a {type(value).__name__} cannot be sent to or from a worker")
