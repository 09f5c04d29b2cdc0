"""Workers that behave, and workers that do not."""

import errno
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from rooflight.errors import RooflightError
from rooflight.execution.worker.target import Target
from rooflight.execution.worker.task import Task


@dataclass(frozen=True)
class Echo(Task):
    values: dict[str, tuple[Path, list[Target | None]]]

    def run(self, job) -> tuple[dict[str, tuple[Path, list[Target | None]]], str]:
        print("runtimes print on stdout")
        job.report("Halfway", 0.5)
        return self.values, os.environ["ORT_DISABLE_TELEMETRY"] + os.environ["OPENVINO_TELEMETRY_OPTOUT"]


@dataclass(frozen=True)
class Crash(Task):
    def run(self, job) -> None:
        job.report("Loading the model")
        print("driver fault", file=sys.stderr, flush=True)
        os._exit(139)


@dataclass(frozen=True)
class Fail(Task):
    how: str

    def run(self, job) -> None:
        raise {
            "bug": TypeError("'NodeProto' object is not subscriptable"),
            "disk": OSError(errno.ENOSPC, "No space left on device"),
            "runtime": RuntimeError("the graph is invalid"),
            "ours": RooflightError("too-big", "{size:size} is too much for {--inputs}.", size=2000),
        }[self.how]


@dataclass(frozen=True)
class Hang(Task):
    with_child: bool = False

    def run(self, job) -> None:
        children = [subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"])] if self.with_child else []
        job.report(" ".join(str(pid) for pid in (os.getpid(), *(child.pid for child in children))))
        time.sleep(60)


@dataclass(frozen=True)
class Grow(Task):
    def run(self, job) -> int:
        held = [b"x" * 20_000_000 for _ in range(20)]
        time.sleep(60)
        return len(held)


@dataclass(frozen=True)
class Surroundings:
    pid: int
    has_runtime: bool
    working_folder: Path
    temporary_folder: Path


@dataclass(frozen=True)
class Introspect(Task[Surroundings]):
    def run(self, job) -> Surroundings:
        return Surroundings(os.getpid(), "onnxruntime" in sys.modules, Path.cwd(), Path(tempfile.gettempdir()))
