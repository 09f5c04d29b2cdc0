"""Formats figures for display. None is always shown as "unknown"."""

import math

UNKNOWN = "unknown"


def number(value: float | None, digits: int = 3) -> str:
    """Rounds to about `digits` significant digits. Only values under 0.0001 get an exponent."""
    if value is None or not math.isfinite(value):
        return UNKNOWN
    if abs(value) < 1e-4:
        return f"{value:.2g}"
    return f"{value:,.{max(0, digits - 1 - math.floor(math.log10(abs(value))))}f}"


def ms(time_ms: float | None) -> str:
    """Formats a time in milliseconds as µs, ms or s, whichever reads best."""
    if time_ms is None:
        return UNKNOWN
    if abs(time_ms) >= 1000:
        return f"{number(time_ms / 1000)} s"
    return f"{number(time_ms * 1000, 2)} µs" if 0 < abs(time_ms) < 0.1 else f"{number(time_ms)} ms"


def size(nbytes: float | None) -> str:
    """Formats a number of bytes in powers of 1000, to match GB/s."""
    return _with_si_prefix(nbytes, "B")


def flops(amount: float | None) -> str:
    return _with_si_prefix(amount, "FLOP")


def gbps(rate: float | None) -> str:
    return UNKNOWN if rate is None else f"{number(rate)} GB/s"


def cores(busy: float | None) -> str:
    """Formats CPU time over wall time."""
    if busy is None:
        return UNKNOWN
    return "<0.01 cores" if busy < 0.01 else f"{busy:.2f} cores"


def percent(share: float | None) -> str:
    if share is None:
        return UNKNOWN
    if 0 < share < 0.001:
        return "<0.1%"
    rounds_to_one_digit = 0 < abs(share) < 0.0995
    return f"{share:.1%}" if rounds_to_one_digit else f"{share:.0%}"


def count(number: int, noun: str) -> str:
    """Formats a count with its noun: "1 kernel", "1,200 kernels"."""
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def _with_si_prefix(value: float | None, unit: str) -> str:
    if value is None:
        return UNKNOWN
    for prefix, factor in (("T", 1e12), ("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if abs(value) >= factor:
            return f"{number(value / factor)} {prefix}{unit}"
    return f"{value:.0f} {unit}"
