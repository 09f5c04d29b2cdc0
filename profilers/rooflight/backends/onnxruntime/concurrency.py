"""ONNX Runtime's callers share one session and its thread pool, or have a session each."""

import textwrap

from rooflight.backends.concurrency import pool_code
from rooflight.backends.onnxruntime.tuning import load_code
from rooflight.execution.worker.target import Target

HAS_STREAMS = False


def with_callers(target: Target, concurrency: int) -> Target:
    return target


def serving_code(target: Target, model_path: str, concurrency: int, sessions: int) -> str:
    if sessions == 1:
        return pool_code(model_path, concurrency, load_code(target), "", "session.run(None, feeds)")
    imports, _, load = load_code(target).partition("\n\n")
    body = textwrap.indent(f"{load}\nsessions.append(session)", "    ")
    once = f"{imports}\n\nsessions = []\nfor _ in range({sessions}):\n{body}"
    return pool_code(
        model_path, concurrency, once, "caller.session = sessions.pop()", "caller.session.run(None, feeds)"
    )
