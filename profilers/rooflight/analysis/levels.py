"""The memory level that serves each operand, by reuse distance.

A tensor is in the nearest cache that can hold all the distinct bytes touched since its last use, its own included.
That is what a least-recently-used cache of the same size would hold, so we run one for each level, over two
inferences: the second sees what the first left behind. Runtimes recycle activation memory, so a new output takes
over the most recently freed bytes, and is as near as they are.
"""

import itertools
from collections import OrderedDict
from collections.abc import Sequence

from rooflight.analysis.buffers import Buffer, assign_buffers
from rooflight.analysis.costs.cost import Cost
from rooflight.records.ceilings import DRAM, Ceilings
from rooflight.records.kernel import Kernel

Levels = tuple[str | None, ...]


class _Cache:
    def __init__(self, capacity_bytes: int) -> None:
        self.room = capacity_bytes
        self.held: OrderedDict[object, int] = OrderedDict()

    def touch(self, key: object, nbytes: int) -> bool:
        """Makes it the most recent, and tells whether it was held."""
        before = self.held.pop(key, 0)
        self.held[key] = after = max(before, nbytes)  # reading a slice does not evict the rest
        self.room -= after - before
        while self.room < 0:
            self.room += self.held.popitem(last=False)[1]
        return before > 0

    def take(self, key: object, nbytes: int) -> int:
        """Gives up part of an entry to a new owner, and tells how much of that was held."""
        taken = min(nbytes, self.held.get(key, 0))
        if taken:
            self.held[key] -= taken
            self.room += taken
        return taken


class _Memory:
    """Levels are numbered from the nearest cache; the one after the last cache is DRAM."""

    def __init__(self, capacities: Sequence[int]) -> None:
        self.caches = [_Cache(capacity) for capacity in capacities]
        self.inwards = list(enumerate(self.caches))[::-1]
        self.freed: list[tuple[object, int]] = []  # the most recent last

    def use(self, key: object, nbytes: int) -> int:
        level = len(self.caches)
        for nearer, cache in self.inwards:
            if cache.touch(key, nbytes):
                level = nearer
        return level

    def allocate(self, key: object, nbytes: int) -> int:
        held, needed = [0] * len(self.caches), nbytes
        while needed and self.freed:
            old, size = self.freed.pop()
            taken = min(size, needed)
            needed -= taken
            if taken < size:
                self.freed.append((old, size - taken))
            held = [found + cache.take(old, taken) for found, cache in zip(held, self.caches, strict=True)]
        self.use(key, nbytes)
        return [*(2 * found >= nbytes for found in held), True].index(True)


def levels_of(
    kernels: Sequence[Kernel], costs: Sequence[Cost], ceilings: Ceilings, outputs: frozenset[str]
) -> list[Levels]:
    """For each kernel, the level of each entry of its cost's `traffic`; None where nothing is known to move."""
    caches = [level for level in ceilings.levels if level.name != DRAM and (level.capacity_bytes or 0) > 0]
    capacities = [level.capacity_bytes or 0 for level in caches]
    names = [*(level.name for level in caches), DRAM]
    traffic = [cost.traffic for cost in costs]
    if not ceilings.levels:
        return [(None,) * len(moved) for moved in traffic]

    def fitting(nbytes: int) -> int:
        return next((level for level, capacity in enumerate(capacities) if nbytes <= capacity), len(caches))

    buffers = [
        (*operands, Buffer(cost.inner_bytes, True, None, 0)) if cost.inner_bytes else operands
        for operands, cost in zip(assign_buffers(kernels, costs, outputs), costs, strict=True)
    ]
    reused = _simulate(buffers, traffic, capacities)
    levels = []
    for kernel, moved, found, loop_bytes in zip(kernels, traffic, reused, _loop_bytes(kernels, traffic), strict=True):
        # A replayed kernel runs alone, over and over, and of a nameless operand no more is known than that.
        alone = names[fitting(sum(filter(None, moved)))]
        farthest = fitting(loop_bytes) if loop_bytes else len(caches)
        placed = [alone if kernel.timing == "isolated" or at is None else names[min(at, farthest)] for at in found]
        levels.append(tuple([level if nbytes else None for level, nbytes in zip(placed, moved, strict=True)]))
    return levels


def _simulate(
    buffers: Sequence[Sequence[Buffer | None]], traffic: Sequence[Sequence[int | None]], capacities: Sequence[int]
) -> list[list[int | None]]:
    dying: dict[int, list[Buffer]] = {}
    for buffer in dict.fromkeys(itertools.chain.from_iterable(buffers)):
        if buffer and buffer.born is not None and not buffer.returned:
            dying.setdefault(buffer.last, []).append(buffer)
    memory = _Memory(capacities)
    for inference in range(2):
        sizes: dict[Buffer, int] = {}  # of this inference's activations
        found: list[list[int | None]] = []
        for step, (operands, moved) in enumerate(zip(buffers, traffic, strict=True)):
            depths: list[int | None] = []
            for buffer, nbytes in zip(operands, moved, strict=True):
                if buffer is None or not nbytes:
                    depths.append(None)
                elif buffer.born is None or buffer.returned:
                    depths.append(memory.use(buffer, nbytes))
                elif buffer in sizes:
                    depths.append(memory.use((buffer, inference), nbytes))
                else:
                    sizes[buffer] = nbytes
                    depths.append(memory.allocate((buffer, inference), nbytes))
            found.append(depths)
            memory.freed += [((dead, inference), sizes[dead]) for dead in dying.get(step, ()) if dead in sizes]
    return found


def _loop_bytes(kernels: Sequence[Kernel], traffic: Sequence[Sequence[int | None]]) -> list[int]:
    """For a kernel in a loop, what one trip touches, which is all that lies between two of its calls. Otherwise 0."""
    footprints = []
    for repeated, group in itertools.groupby(zip(kernels, traffic, strict=True), lambda pair: pair[0].calls > 1):
        body = list(group)
        touched = {
            tensor.name: nbytes or 0
            for kernel, moved in (body if repeated else ())
            for tensor, nbytes in zip((*kernel.inputs, *kernel.outputs), moved, strict=False)
            if tensor and nbytes
        }
        footprints += [sum(touched.values())] * len(body)
    return footprints
