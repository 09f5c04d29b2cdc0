"""ONNX Runtime's callers share one session and its thread pool, or have a session each."""

from rooflight.backends.concurrency import pool_code
from rooflight.backends.onnxruntime.tuning import load_code
from rooflight.execution.worker.target import Target

HAS_STREAMS = False


def with_callers(target: Target, concurrency: int) -> Target:
    return target


def serving_code(target: Target, model_path: str, concurrency: int, sessions: int) -> str:
    if sessions == 1:
        return pool_code(model_path, concurrency, load_code(target), "", "session.run(None, feeds)")
    for_each_caller = f"{load_code(target)}\ncaller.session = session"
    return pool_code(model_path, concurrency, "", for_each_caller, "caller.session.run(None, feeds)")
