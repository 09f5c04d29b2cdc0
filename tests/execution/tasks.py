"""Workers that misbehave."""

import os
import subprocess
import sys
import time


def echo(job):
    print("runtimes print on stdout")
    job.report("Halfway", 0.5)
    return {**job.request, "optout": os.environ["ORT_DISABLE_TELEMETRY"] + os.environ["OPENVINO_TELEMETRY_OPTOUT"]}


def crash(job):
    job.report("Loading the model")
    print("driver fault", file=sys.stderr, flush=True)
    os._exit(139)


def hang(job):
    children = [subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"])] if job.request else []
    job.report(" ".join(str(pid) for pid in (os.getpid(), *(child.pid for child in children))))
    time.sleep(60)


def grow(job):
    held = [b"x" * 20_000_000 for _ in range(20)]
    time.sleep(60)
    return {"held": len(held)}
