"""Synthetic providers that queue their work, and whose `wait` may return before it is done, as CANN's does."""

import math
import sys
from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace

import onnx

from rooflight.backends import registry
from rooflight.backends.onnxruntime import profile
from rooflight.backends.onnxruntime.session import OrtSession
from rooflight.execution import local
from rooflight.execution.executor import Reply
from rooflight.execution.spare import SPARE
from rooflight.execution.worker import timing
from rooflight.execution.worker.task import JOB_FOLDER_VARIABLE, TRIVIAL_MODEL, Job

NAME = "synthetic"
GFLOPS, CALL_MS, READ_BACK_MS = 1000, 0.02, 3.0


def run_tasks_in_process(patch, other_cores=0):
    class Finished(nullcontext):
        def __init__(self, executor, task, target=None):
            super().__init__(self)
            self.folder = executor.new_folder()
            (self.folder / TRIVIAL_MODEL).write_bytes(local._trivial_model())
            patch.setenv(JOB_FOLDER_VARIABLE, str(self.folder))
            self.result = task.run(Job(self.folder))

        def wait(self):
            return Reply(self.result, 0, other_cores)

    patch.setattr(local.LocalExecutor, "start", lambda executor, *arguments: Finished(executor, *arguments))
    patch.setattr(SPARE, "during_request", lambda target: nullcontext())


def register(patch, **changes):
    cpu = registry.PROVIDERS["cpu"]
    changes |= {"name": NAME, "timing": "host", "is_fallback": False, "is_cpu": lambda device: False}
    patch.setitem(registry.PROVIDERS, NAME, replace(cpu, **changes))


def add_provider_that_never_waits(patch):
    """ONNX Runtime's CPU kernels stand in for the device. A pinned run only joins a queue, and nobody waits for it."""
    plain_run = OrtSession.run
    register(patch)
    patch.setattr(profile, "_placement", lambda ort_name: (NAME, "host"))
    patch.setattr(OrtSession, "pin", lambda session, *arguments: setattr(session, "queue", []))
    patch.setattr(OrtSession, "run", lambda s: s.queue.append("run") if hasattr(s, "queue") else plain_run(s))
    patch.setattr(OrtSession, "wait", lambda session: None)


def add_simulated_provider(patch, waits):
    """A device of `GFLOPS` on a simulated clock, so that every time is known exactly. It runs only products."""
    clock = SimpleNamespace(now_ms=0.0, done_ms=0.0)

    class SimulatedSession:
        def __init__(self, target, path):
            graph = onnx.load(path).graph
            weights = {weight.name: weight.dims for weight in graph.initializer}
            rows = graph.input[0].type.tensor_type.shape.dim[0].dim_value
            self.work_ms = sum(2 * rows * math.prod(weights[node.input[1]]) for node in graph.node) / GFLOPS / 1e6

        def bind(self, *arguments):
            pass

        pin = compile_for = bind

        def run(self):
            clock.now_ms += CALL_MS
            clock.done_ms = max(clock.done_ms, clock.now_ms) + self.work_ms

        def wait(self):
            clock.now_ms = max(clock.now_ms, clock.done_ms) if waits else clock.now_ms

        def outputs(self):
            clock.now_ms = max(clock.now_ms, clock.done_ms) + READ_BACK_MS

    register(patch, backend=replace(registry.PROVIDERS["cpu"].backend, name=NAME))
    patch.setitem(sys.modules, f"rooflight.backends.{NAME}.session", SimpleNamespace(open_session=SimulatedSession))
    patch.setattr(timing, "time", SimpleNamespace(perf_counter=lambda: clock.now_ms / 1000))
