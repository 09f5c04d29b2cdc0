"""The connected parts of a graph."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

T = TypeVar("T")


def connected(items: Sequence[T], keys: Callable[[T], Iterable[Hashable]]) -> list[list[T]]:
    """Items that share a key, directly or through others, are one part. Order is kept."""
    leader = list(range(len(items)))

    def find(index: int) -> int:
        while leader[index] != index:
            leader[index] = leader[leader[index]]
            index = leader[index]
        return index

    first_with: dict[Hashable, int] = {}
    for index, item in enumerate(items):
        for key in keys(item):
            leader[find(index)] = find(first_with.setdefault(key, index))
    parts: dict[int, list[T]] = {}
    for index, item in enumerate(items):
        parts.setdefault(find(index), []).append(item)
    return list(parts.values())
