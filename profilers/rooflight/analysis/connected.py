"""Finds the connected components of a graph, by union-find."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

T = TypeVar("T")


def connected(items: Sequence[T], keys: Callable[[T], Iterable[Hashable]]) -> list[list[T]]:
    """Groups the items that share a key, directly or through other items. The items keep their order."""
    parent = list(range(len(items)))

    def root(index: int) -> int:
        while parent[index] != index:
            parent[index] = parent[parent[index]]
            index = parent[index]
        return index

    first_index_with_key: dict[Hashable, int] = {}
    for index, item in enumerate(items):
        for key in keys(item):
            parent[root(index)] = root(first_index_with_key.setdefault(key, index))
    components: dict[int, list[T]] = {}
    for index, item in enumerate(items):
        components.setdefault(root(index), []).append(item)
    return list(components.values())
