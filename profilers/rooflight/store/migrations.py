"""Brings a run from each older format to the next. A migration works on parsed JSON."""

from collections.abc import Callable
from typing import Any

Json = dict[str, Any]


def _format_1_to_2(run: Json) -> None:
    """Format 1 kept warnings as sentences, and a kernel's possible partitions as "A or B"."""
    run["warnings"] = [
        {
            "code": "machine-busy" if text.startswith("The machine was busy") else "format-1-warning",
            "template": "{text}",
            "parameters": {"text": text},
        }
        for text in run.get("warnings", [])
    ]
    for kernel in run["kernels"]:
        if " or " in (kernel.get("partition") or ""):
            kernel["possible_partitions"] = kernel.pop("partition").split(" or ")


MIGRATIONS: dict[int, Callable[[Json], None]] = {1: _format_1_to_2}  # by the format that each starts from
