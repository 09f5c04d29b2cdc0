"""The worker's side of a job. It speaks through files, because runtimes print on stdout."""

import ctypes
import importlib
import json
import os
import shutil
import sys
import threading
import time
import traceback
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rooflight.errors import RooflightError

REQUEST, PROGRESS, REPLY, LOG = "request.json", "progress.jsonl", "reply.json", "log.txt"
Json = dict[str, Any]


class RunFailed(Exception):
    """The model loaded but did not run, so other inputs may do better."""


class ProviderAbsent(Exception):
    """This interpreter does not have the provider."""


class ProviderFailed(Exception):
    """The provider is there, but cannot start."""


@dataclass(frozen=True)
class Job:
    """A task is a function from a Job to a JSON object. Its files go in `folder`."""

    folder: Path
    request: Json

    def report(self, stage: str, done: float | None = None) -> None:
        with (self.folder / PROGRESS).open("a", encoding="utf-8") as file:
            file.write(json.dumps([stage, done]) + "\n")


def serve(folder: Path) -> None:
    order = json.loads((folder / REQUEST).read_bytes())
    threading.Thread(target=_end_with_parent, args=(order["parent"], Path(order["scratch"])), daemon=True).start()
    module, _, function = order["task"].partition(":")
    try:
        reply = {"result": getattr(importlib.import_module(module), function)(Job(folder, order["request"]))}
    except Exception as error:
        traceback.print_exc()
        kind = "ours" if isinstance(error, RooflightError) else type(error).__name__
        reply = {"error": str(error) or kind, "kind": kind}
    usage = {"cpu_s": time.process_time(), "peak_bytes": peak_bytes()}
    (folder / REPLY).write_text(json.dumps({**reply, **usage}), encoding="utf-8")
    sys.stderr.flush()
    os._exit(0)  # runtimes are slow to unload, and some crash doing it


def peak_bytes() -> int:
    """The most memory that this process has held so far. 0 if the system does not say; the parent samples it too."""
    if sys.platform == "win32":
        counters = (ctypes.c_size_t * 9)()  # PROCESS_MEMORY_COUNTERS, whose second word is PeakWorkingSetSize
        ctypes.windll.kernel32.K32GetProcessMemoryInfo(ctypes.c_void_p(-1), counters, ctypes.sizeof(counters))
        return int(counters[1])
    if sys.platform == "darwin":
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    with suppress(OSError, IndexError):  # on Linux, getrusage would count the parent's peak
        return int(Path("/proc/self/status").read_bytes().split(b"VmHWM:")[1].split()[0]) * 1024
    return 0


def _end_with_parent(parent: int, scratch: Path) -> None:
    """A parent that was killed cannot stop us or tidy up."""
    if sys.platform == "win32":
        synchronize, forever = 0x100000, 0xFFFFFFFF
        if not (handle := ctypes.windll.kernel32.OpenProcess(synchronize, False, parent)):
            return
        ctypes.windll.kernel32.WaitForSingleObject(handle, forever)
    else:
        while _is_alive(parent):
            time.sleep(0.5)
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(1)


_FIRST_PARENT = os.getppid()


def _is_alive(parent: int) -> bool:
    if parent == _FIRST_PARENT:  # the only test that a dead parent, not yet reaped, fails
        return os.getppid() == parent
    try:  # --python named a wrapper script, which stands between us
        os.kill(parent, 0)
    except OSError:
        return False
    return True
