"""Models which memory level serves each operand, from its reuse distance.

A tensor is in the nearest cache that can hold all the distinct bytes touched since its last use, its own included.
That is what a least-recently-used cache of the same size would hold, so one is simulated for each level, over
two inferences, of which the first is warm-up. Runtimes recycle activation memory, so a new output reuses
the most recently freed bytes, and is in the same cache as they are.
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
    """A least-recently-used cache of whole tensors."""

    def __init__(self, capacity_bytes: int) -> None:
        self.free_bytes = capacity_bytes
        self.entries: OrderedDict[object, int] = OrderedDict()

    def touch(self, key: object, nbytes: int) -> bool:
        """Marks the entry as most recently used, and tells whether that was a cache hit."""
        before = self.entries.pop(key, 0)
        self.entries[key] = after = max(before, nbytes)  # reading a slice does not evict the rest
        self.free_bytes -= after - before
        while self.free_bytes < 0:
            self.free_bytes += self.entries.popitem(last=False)[1]
        return before > 0

    def take(self, key: object, nbytes: int) -> int:
        """Evicts up to `nbytes` of a freed entry for a new tensor to reuse. Returns how many were cached."""
        taken = min(nbytes, self.entries.get(key, 0))
        if taken:
            self.entries[key] -= taken
            self.free_bytes += taken
        return taken


class _Memory:
    """Levels are numbered from the nearest cache; the one after the last cache is DRAM."""

    def __init__(self, capacities: Sequence[int]) -> None:
        self.caches = [_Cache(capacity) for capacity in capacities]
        self.outermost_first = list(enumerate(self.caches))[::-1]
        self.freed: list[tuple[object, int]] = []  # the most recent last

    def use(self, key: object, nbytes: int) -> int:
        """Reads or writes an existing tensor, and returns the nearest level that had it."""
        level = len(self.caches)
        for nearer, cache in self.outermost_first:
            if cache.touch(key, nbytes):
                level = nearer
        return level

    def allocate(self, key: object, nbytes: int) -> int:
        """Writes a new tensor into freed memory, and returns the nearest level that had at least half of that."""
        held, needed = [0] * len(self.caches), nbytes
        while needed and self.freed:
            old, size = self.freed.pop()
            taken = min(size, needed)
            needed -= taken
            if taken < size:
                self.freed.append((old, size - taken))
            held = [found + cache.take(old, taken) for found, cache in zip(held, self.caches, strict=True)]
        self.use(key, nbytes)
        return next((level for level, found in enumerate(held) if 2 * found >= nbytes), len(self.caches))


def levels_of(
    kernels: Sequence[Kernel], costs: Sequence[Cost], ceilings: Ceilings, outputs: frozenset[str]
) -> list[Levels]:
    """Returns, for each kernel, the level of each entry of its `traffic`, or None where no bytes are known."""
    caches = [level for level in ceilings.levels if level.name != DRAM and (level.capacity_bytes or 0) > 0]
    capacities = [level.capacity_bytes or 0 for level in caches]
    names = [*(level.name for level in caches), DRAM]
    traffic = [cost.traffic for cost in costs]
    if not ceilings.levels:
        return [(None,) * len(moved) for moved in traffic]

    def nearest_that_fits(nbytes: int) -> int:
        return next((level for level, capacity in enumerate(capacities) if nbytes <= capacity), len(caches))

    buffers = [
        (*operands, Buffer(cost.inner_bytes, True, None, 0)) if cost.inner_bytes else operands
        for operands, cost in zip(assign_buffers(kernels, costs, outputs), costs, strict=True)
    ]
    reused = _simulate(buffers, traffic, capacities)
    levels = []
    for kernel, moved, found, loop_bytes in zip(kernels, traffic, reused, _loop_bytes(kernels, traffic), strict=True):
        # A replayed kernel runs repeatedly on the same data, so its own footprint decides its level.
        # That is also the best guess for an operand with no name, whose reuse is unknown.
        alone = names[nearest_that_fits(sum(filter(None, moved)))]
        farthest = nearest_that_fits(loop_bytes) if loop_bytes else len(caches)
        placed = [alone if kernel.timing == "isolated" or at is None else names[min(at, farthest)] for at in found]
        levels.append(tuple([level if nbytes else None for level, nbytes in zip(placed, moved, strict=True)]))
    return levels


def _simulate(
    buffers: Sequence[Sequence[Buffer | None]], traffic: Sequence[Sequence[int | None]], capacities: Sequence[int]
) -> list[list[int | None]]:
    freed_after_step: dict[int, list[Buffer]] = {}
    for buffer in dict.fromkeys(itertools.chain.from_iterable(buffers)):
        if buffer and buffer.born is not None and not buffer.returned:
            freed_after_step.setdefault(buffer.last, []).append(buffer)
    memory = _Memory(capacities)
    for inference in range(2):
        sizes: dict[Buffer, int] = {}  # of this inference's activations
        found: list[list[int | None]] = []
        for step, (operands, moved) in enumerate(zip(buffers, traffic, strict=True)):
            levels: list[int | None] = []
            for buffer, nbytes in zip(operands, moved, strict=True):
                if buffer is None or not nbytes:
                    levels.append(None)
                elif buffer.born is None or buffer.returned:
                    levels.append(memory.use(buffer, nbytes))
                elif buffer in sizes:
                    levels.append(memory.use((buffer, inference), nbytes))
                else:
                    sizes[buffer] = nbytes
                    levels.append(memory.allocate((buffer, inference), nbytes))
            found.append(levels)
            freed = freed_after_step.get(step, ())
            memory.freed += [((buffer, inference), sizes[buffer]) for buffer in freed if buffer in sizes]
    return found


def _loop_bytes(kernels: Sequence[Kernel], traffic: Sequence[Sequence[int | None]]) -> list[int]:
    """Returns the bytes that one iteration touches for a kernel in a loop, and 0 for any other kernel."""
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
