"""The parts of rotary embedding that several samples share."""

import numpy as np

from rooflight_samples.builder import Builder

MAX_POSITIONS = 8192
_BASE = 10_000.0


def tables(b: Builder, head_size: int, repeats: int = 1) -> tuple[str, str]:
    """Adds cos and sin tables by position. Fused ops take half a head's width, and the unfused form repeats it."""
    frequencies = _BASE ** (-np.arange(0, head_size, 2) / head_size)
    angles = np.tile(np.outer(np.arange(MAX_POSITIONS), frequencies), repeats)
    return b.constant("cos_cache", np.cos(angles)), b.constant("sin_cache", np.sin(angles))


def look_up(b: Builder, positions: str, head_size: int) -> tuple[str, str]:
    """Gathers the cosines and sines of these positions, shaped to broadcast over heads."""
    cos, sin = (b.op("Unsqueeze", b.op("Gather", table, positions), b.ints(1)) for table in tables(b, head_size, 2))
    return cos, sin


def rotate(b: Builder, x: str, cos: str, sin: str, head_size: int) -> str:
    """Computes x * cos + rotate_half(x) * sin."""
    x_cos = b.op("Mul", x, cos)
    first = b.op("Slice", x, b.ints(0), b.ints(head_size // 2), b.ints(3))
    second = b.op("Slice", x, b.ints(head_size // 2), b.ints(head_size), b.ints(3))
    rotated_half = b.op("Concat", b.op("Neg", second), first, axis=-1)
    return b.op("Add", x_cos, b.op("Mul", rotated_half, sin))
