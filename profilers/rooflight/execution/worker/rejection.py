"""Tells a model that rejects its inputs from a fault of ours."""

from collections.abc import Iterator
from contextlib import contextmanager

from rooflight.execution.worker.task import RunFailed, is_from_runtime


@contextmanager
def inputs_may_be_rejected() -> Iterator[None]:
    """Turns what a runtime raises while it runs a model into `RunFailed`."""
    try:
        yield
    except Exception as error:
        if is_from_runtime(error):
            raise RunFailed(str(error)) from error
        raise
