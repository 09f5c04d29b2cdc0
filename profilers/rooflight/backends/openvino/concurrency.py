"""OpenVINO gives each caller a stream of one compiled model."""

from dataclasses import replace

from rooflight.backends.concurrency import pool_code
from rooflight.backends.openvino.tuning import load_code
from rooflight.errors import RooflightError
from rooflight.execution.worker.target import Target

HAS_STREAMS = True


def with_callers(target: Target, concurrency: int) -> Target:
    if searched := sorted(target.options.keys() & {"NUM_STREAMS", "INFERENCE_NUM_THREADS"}):
        raise RooflightError(
            "option-is-searched",
            "The search sets {key} itself. Leave it out of {--option}, and use {--concurrency} and {--threads}.",
            key=searched[0],
        )
    hint = "THROUGHPUT" if concurrency > 1 else "LATENCY"
    options = {"PERFORMANCE_HINT": hint, "NUM_STREAMS": str(concurrency), **target.options}
    return replace(target, options=options, threads=target.threads and target.threads * concurrency)


def serving_code(target: Target, model_path: str, concurrency: int, sessions: int) -> str:
    for_each_caller = "caller.request = model.create_infer_request()"
    return pool_code(model_path, concurrency, load_code(target), for_each_caller, "caller.request.infer(feeds)")
