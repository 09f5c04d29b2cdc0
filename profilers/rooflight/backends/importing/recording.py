"""Defines the record that every trace format is read into."""

from typing import NamedTuple

from rooflight.records.diagnostics import Diagnostic
from rooflight.records.kernel import Kernel
from rooflight.records.run import Startup


class Recording(NamedTuple):
    recorder: str  # the name of the tool that wrote the trace
    kernels: list[Kernel]
    warnings: list[Diagnostic]
    startup: Startup = Startup()
