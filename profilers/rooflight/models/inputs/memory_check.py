"""Refuses inputs that cannot fit in memory, before any is allocated."""

import psutil

from rooflight import limits
from rooflight.errors import RooflightError
from rooflight.records.diagnostics import Diagnostic

_MAX_PRINTABLE_BYTES = 10**30  # a mistyped dimension can give a size that overflows a float


def check_fits_in_memory(size_bytes: int, subject: Diagnostic, limit_gb: float | None = None) -> None:
    limit_bytes = limit_gb * 1e9 if limit_gb else limits.MEMORY_SHARE * psutil.virtual_memory().available
    if size_bytes > limit_bytes:
        raise RooflightError(
            "inputs-too-large",
            "{subject} would take {size_bytes:size} of memory, and the limit is {limit_bytes:size}. "
            "Choose smaller sizes with {--dim}, {--shape} or {--tokens}, or smaller input files.",
            subject=subject,
            size_bytes=min(size_bytes, _MAX_PRINTABLE_BYTES),
            limit_bytes=limit_bytes,
        )
