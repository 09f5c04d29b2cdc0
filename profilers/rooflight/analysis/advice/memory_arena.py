"""An arena that holds far more memory than the model needs."""

from collections.abc import Iterator

from rooflight import units
from rooflight.analysis.advice.finding import Finding, finding
from rooflight.analysis.results import Analysis

_MIN_HELD_OVER_NEEDED = 1.5
_MIN_GROWTH_BYTES = 50e6


def find(analysis: Analysis) -> Iterator[Finding]:
    """From the second run on, ONNX Runtime takes one block for all tensors, and keeps the first run's blocks too."""
    arena = analysis.run.memory.arena
    if arena is None:
        return
    growth_bytes = arena.held_bytes - arena.held_after_first_run_bytes
    if growth_bytes >= _MIN_GROWTH_BYTES and arena.held_bytes >= _MIN_HELD_OVER_NEEDED * arena.needed_bytes:
        text = (
            f"ONNX Runtime's arena holds {units.size(arena.held_bytes)} for tensors that need "
            f"{units.size(arena.needed_bytes)}. It grew after the first run, when the runtime began to take one "
            "block for them all. Set enable_mem_pattern = False in your SessionOptions to keep the arena at "
            f"{units.size(arena.held_after_first_run_bytes)}. This saves memory, not time."
        )
        yield finding(analysis, "memory-arena", "Shrink the memory arena", text, None, ())
