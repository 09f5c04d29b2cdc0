"""Matches a model's dynamic dimensions with the sizes of its inputs."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

Declared = Mapping[str, Sequence[int | str | None]]  # each input's shape, with a name or None for a dynamic dimension
Shapes = Mapping[str, Sequence[int]]


def named_sizes(declared: Declared, shapes: Shapes) -> dict[str, int]:
    """Gives each named dimension's size. A name that an exporter gave to axes of different sizes is left out."""
    sizes = defaultdict(set)
    for dim, size in _axes(declared, shapes):
        if isinstance(dim, str):
            sizes[dim].add(size)
    return {name: found.pop() for name, found in sizes.items() if len(found) == 1}


def accepts(declared: Declared, shapes: Shapes) -> bool:
    return all(dim == size for dim, size in _axes(declared, shapes) if isinstance(dim, int))


def _axes(declared: Declared, shapes: Shapes) -> list[tuple[int | str | None, int]]:
    return [axis for name in declared if name in shapes for axis in zip(declared[name], shapes[name], strict=False)]
