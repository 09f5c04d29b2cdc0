"""Rooflight: where an ONNX model's time goes, what limits each op, and what would make it faster.

The names in `__all__` are the public interface; the modules behind them may change. They are imported on first use,
because a worker loads this file too, under an interpreter that may lack Rooflight's other dependencies.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from rooflight.errors import RooflightError

if TYPE_CHECKING:
    from rooflight.api.functions import (
        compare,
        confirm,
        doctor,
        export,
        fix,
        generate,
        import_trace,
        lab_members,
        load,
        profile,
        sweep,
        throughput,
    )

__all__ = [
    "RooflightError",
    "compare",
    "confirm",
    "doctor",
    "export",
    "fix",
    "generate",
    "import_trace",
    "lab_members",
    "load",
    "profile",
    "sweep",
    "throughput",
]


def __getattr__(name: str) -> object:
    if name in __all__:
        return getattr(import_module("rooflight.api.functions"), name)
    raise AttributeError(f"module 'rooflight' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
