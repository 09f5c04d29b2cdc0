"""A synthetic stand-in for OpenVINO's execution provider, on an NPU that cannot compile the model."""

import sys
from dataclasses import dataclass

from rooflight.execution.worker.task import Job, Task

SYNTHETIC_NPU_WARNING = (
    "\x1b[0;93m2026-01-01 00:00:00 [W:onnxruntime:Default, basic_backend.cc:1 BasicBackend] "
    "Model compilation failed at OV NPU.Falling back to OV CPU for execution\x1b[m\n"
)


@dataclass(frozen=True)
class FallBackWhileRunning(Task[int]):
    """A model with dynamic shapes is compiled in its first run, which then succeeds on the CPU."""

    def run(self, job: Job) -> int:
        print(SYNTHETIC_NPU_WARNING, file=sys.stderr, flush=True)
        return 0
