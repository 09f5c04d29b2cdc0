"""Inspects and clears the cache, and makes files in it for a front end that has no folder to write to."""

import secrets
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from rooflight.store import cache

T = TypeVar("T")


def usage() -> tuple[Path, int]:
    """Returns the cache's folder, and its size in bytes."""
    return cache.root(), cache.size_bytes()


def clear() -> None:
    """Empties the cache, apart from the uploaded files that stored runs name."""
    cache.clear()


def contains(path: str) -> bool:
    """Tells whether a path leads to an upload, or to something else that Rooflight put in its cache."""
    return Path(path).resolve().is_relative_to(cache.root().resolve())


def fill_new_folder(kind: str, fill: Callable[[Path], T]) -> tuple[T, Path]:
    """Calls `fill` on a temporary folder, which then moves into the cache. Returns its result and the new place."""
    results: list[T] = []
    folder = cache.entry(kind, secrets.token_hex(8), lambda draft: results.append(fill(draft)))
    return results[0], folder
