"""Refuses inputs that cannot fit in memory, before any is made."""

import psutil

from rooflight import limits, units
from rooflight.errors import RooflightError


def check_room(nbytes: int, what: str, limit_gb: float | None = None) -> None:
    room = limit_gb * 1e9 if limit_gb else limits.MEMORY_SHARE * psutil.virtual_memory().available
    if nbytes > room:
        raise RooflightError(
            f"{what} would take {units.size(min(nbytes, 10**30))} of memory, and the limit is {units.size(room)}. "
            "Choose smaller sizes with --dim, --shape or --tokens, or smaller input files."
        )
