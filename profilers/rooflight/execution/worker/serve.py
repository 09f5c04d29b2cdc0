"""A worker's life: it reads one task, runs it, writes the reply and exits."""

import ctypes
import importlib
import json
import os
import shutil
import sys
import threading
import time
import traceback
from pathlib import Path

from rooflight.execution.worker import codec
from rooflight.execution.worker.memory import peak_memory_bytes
from rooflight.execution.worker.task import JOB_FOLDER_VARIABLE, REPLY, REQUEST, Failure, Job


def serve(folder: Path) -> None:
    request = json.loads((folder / REQUEST).read_bytes())
    os.environ[JOB_FOLDER_VARIABLE] = str(folder.absolute())
    threading.Thread(target=_end_with_parent, args=(request["parent"], Path(request["scratch"])), daemon=True).start()
    try:
        task_type = getattr(importlib.import_module(request["module"]), request["class"])
        reply = {"result": codec.convert(request["task"], task_type).run(Job(folder))}
    except Exception as error:
        traceback.print_exc()
        reply = {"failure": Failure.of(error)}
    usage = {"cpu_s": time.process_time(), "peak_memory_bytes": peak_memory_bytes()}
    (folder / REPLY).write_text(codec.encode({**reply, **usage}), encoding="utf-8")
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)  # runtimes are slow to unload, and some crash doing it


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
