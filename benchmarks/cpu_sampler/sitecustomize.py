"""Charges a process's CPU time to the function that spends it. Python loads this file from PYTHONPATH as it starts.

A signal's handler runs once native code has returned, and still in the frame that called it, so a long call into a
runtime is charged to that runtime in full. Only the main thread's time counts: any other thread is a runtime's.
"""

import atexit
import os
import signal
import time
from pathlib import Path
from types import FrameType

INTERVAL_S = 0.004
# Each line is written at once, because a worker exits without flushing its files.
log = Path(os.environ["CPU_SAMPLES"], f"{os.getpid()}.tsv").open("a", buffering=1)  # noqa: SIM115
charged_s = time.thread_time()


def payer(frame: FrameType | None) -> str:
    """Returns "runtime", "imports", or else the innermost function of Rooflight, which pays for what it calls."""
    function = ""
    while frame:
        module = frame.f_globals.get("__name__", "")
        if module.startswith(("onnxruntime.capi", "openvino")):
            return "runtime"
        if module.startswith(("importlib._bootstrap", "_frozen_importlib")):
            return "imports"
        if not function and module.startswith("rooflight"):
            function = f"{module}.{frame.f_code.co_qualname.partition('.<locals>')[0]}"
        frame = frame.f_back
    return function or "other"


def charge(_signal: int, frame: FrameType | None) -> None:
    global charged_s
    log.write(f"{payer(frame)}\t{time.thread_time() - charged_s}\n")
    charged_s = time.thread_time()
    signal.setitimer(signal.ITIMER_PROF, INTERVAL_S)


signal.signal(signal.SIGPROF, charge)
signal.setitimer(signal.ITIMER_PROF, INTERVAL_S)
atexit.register(signal.signal, signal.SIGPROF, signal.SIG_IGN)
