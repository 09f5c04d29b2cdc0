"""How a runtime serves several callers at once. Each backend's `concurrency` module says."""

import textwrap
from importlib import import_module
from typing import Protocol

from rooflight.execution.worker.target import Target


class Concurrency(Protocol):
    HAS_STREAMS: bool  # One loaded model gives each caller threads of its own, so a second session is of no use.

    def with_callers(self, target: Target, concurrency: int) -> Target:
        """Returns the target for so many callers. The threads of the given one are those of a single call."""

    def serving_code(self, target: Target, model_path: str, concurrency: int, sessions: int) -> str:
        """Returns Python that defines `infer(feeds)` and a `pool` of callers, for a target from `with_callers`."""


def concurrency_for(target: Target) -> Concurrency:
    concurrency: Concurrency = import_module(f"rooflight.backends.{target.runtime}.concurrency")
    return concurrency


def pool_code(model_path: str, concurrency: int, once: str, for_each_caller: str, call: str) -> str:
    """Joins a backend's lines into a program.

    `once` starts with its imports and an empty line. The lines `for_each_caller` keep what they make in `caller`.
    """
    runtime_imports, _, load = once.partition("\n\n")
    imports = ["import threading"] if for_each_caller else []
    imports += ["from concurrent.futures import ThreadPoolExecutor", "", runtime_imports, ""]
    parts = ["\n".join([*imports, f"model_path = {model_path!r}", load])]
    initializer = ""
    if for_each_caller:
        parts[0] += "\ncaller = threading.local()"
        parts.append(f"def start_caller():\n{textwrap.indent(for_each_caller, '    ')}")
        initializer = ", initializer=start_caller"
    parts.append(f"def infer(feeds):\n    return {call}")
    parts.append(f"pool = ThreadPoolExecutor({concurrency}{initializer})  # pool.submit(infer, feeds) for each batch")
    return "\n\n\n".join(parts)
