"""A worker's life: it reads one task, runs it, writes the reply and exits."""

import ctypes
import gc
import importlib
import json
import os
import shutil
import sys
import tempfile
import threading
import time
import traceback
from contextlib import suppress
from pathlib import Path

from rooflight.execution.worker import codec, runtime_log
from rooflight.execution.worker.memory import peak_memory_bytes
from rooflight.execution.worker.task import (
    JOB_FOLDER_VARIABLE,
    LOG,
    REPLY,
    REQUEST,
    Failure,
    Job,
    temporary_folder_variables,
)


def wait_for_job(runtime: str, parent: int) -> Path:
    """Imports the runtime, sleeps until standard input names a job's folder, and moves into that folder."""
    with suppress(Exception):  # The task will meet the same error, and report it.
        for module in ("session", "tasks"):
            importlib.import_module(f"rooflight.backends.{runtime}.{module}")
    # The pipe closes when the parent dies, unless a fork of the parent still holds it.
    has_job = threading.Event()
    threading.Thread(target=_end_if_orphaned, args=(parent, has_job), daemon=True).start()
    if not (line := sys.stdin.readline()):
        os._exit(0)
    has_job.set()
    folder = Path(json.loads(line))
    os.chdir(folder)
    os.environ.update(temporary_folder_variables(folder))
    tempfile.tempdir = None
    with (folder / LOG).open("ab") as log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())
    return folder


def serve(folder: Path) -> None:
    gc.set_threshold(100_000)  # A large graph is millions of objects that all stay alive.
    request = json.loads((folder / REQUEST).read_bytes())
    os.environ[JOB_FOLDER_VARIABLE] = str(folder.absolute())
    threading.Thread(target=_end_with_parent, args=(request["parent"], Path(request["scratch"])), daemon=True).start()
    try:
        task_type = getattr(importlib.import_module(request["module"]), request["class"])
        reply = {"result": codec.convert(request["task"], task_type).run(Job(folder))}
        runtime_log.refuse_fallback()  # A provider may compile as late as its first run on each shape.
    except Exception as error:
        traceback.print_exc()
        reply = {"failure": Failure.of(error)}
    usage = {"cpu_s": time.process_time(), "peak_memory_bytes": peak_memory_bytes()}
    (folder / REPLY).write_text(codec.encode({**reply, **usage}), encoding="utf-8")
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)  # runtimes are slow to unload, and some crash doing it


def _end_if_orphaned(parent: int, has_job: threading.Event) -> None:
    while sys.platform != "win32" and not has_job.wait(2):  # Windows has no fork.
        if not _is_alive(parent):
            os._exit(0)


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
