"""Figures as people read them. None is always "unknown"."""

import math

UNKNOWN = "unknown"


def number(value: float | None, digits: int = 3) -> str:
    """To about `digits` significant digits, with an exponent only for the tiny."""
    if value is None or not math.isfinite(value):
        return UNKNOWN
    if abs(value) < 1e-4:
        return f"{value:.2g}"
    return f"{value:,.{max(0, digits - 1 - math.floor(math.log10(abs(value))))}f}"


def ms(time_ms: float | None) -> str:
    if time_ms is None:
        return UNKNOWN
    if abs(time_ms) >= 1000:
        return f"{number(time_ms / 1000)} s"
    return f"{number(time_ms * 1000, 2)} µs" if 0 < abs(time_ms) < 0.1 else f"{number(time_ms)} ms"


def size(nbytes: float | None) -> str:
    """In powers of 1000, like GB/s."""
    return _scaled(nbytes, "B")


def flops(amount: float | None) -> str:
    return _scaled(amount, "FLOP")


def gbps(rate: float | None) -> str:
    return UNKNOWN if rate is None else f"{number(rate)} GB/s"


def percent(share: float | None) -> str:
    if share is None:
        return UNKNOWN
    return "<0.1%" if 0 < share < 0.001 else f"{share:.{1 if 0 < abs(share) < 0.0995 else 0}%}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _scaled(value: float | None, unit: str) -> str:
    if value is None:
        return UNKNOWN
    for prefix, factor in (("T", 1e12), ("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if abs(value) >= factor:
            return f"{number(value / factor)} {prefix}{unit}"
    return f"{value:.0f} {unit}"
