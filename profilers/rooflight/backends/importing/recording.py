"""What every trace format is read into."""

from typing import NamedTuple

from rooflight.records.kernel import Kernel
from rooflight.records.run import Startup


class Recording(NamedTuple):
    recorder: str
    kernels: list[Kernel]
    warnings: list[str]
    startup: Startup = Startup()
