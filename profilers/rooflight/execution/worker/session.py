"""What tasks need of a runtime. Each backend's `session` module provides it."""

import time
from collections.abc import Collection
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Protocol

import numpy as np

from rooflight.execution.worker.rejection import inputs_may_be_rejected
from rooflight.execution.worker.target import Target
from rooflight.execution.worker.task import TRIVIAL_INPUT_SIZE, TRIVIAL_MODEL, Job, job_file
from rooflight.execution.worker.values import Value, load_values


@dataclass(frozen=True)
class SessionSpec:
    """All that a worker needs to run a model."""

    target: Target
    model: Path
    feeds: Path  # written by `save_values`
    shared_buffers: dict[str, str] = field(default_factory=dict)  # inputs, with the outputs that reuse their memory
    states: dict[str, str] = field(default_factory=dict)  # inputs, with the outputs that they take in the next call
    interval_ms: float | None = None  # from the start of one call to the start of the next


@dataclass(frozen=True)
class SessionInfo:
    """What really runs, as far as the runtime tells."""

    runtime: str  # with its version
    device: str | None = None
    threads: int | None = None
    caveats: tuple[str, ...] = ()


class Session(Protocol):
    def compile_for(self, feeds: dict[str, Value]) -> None:
        """Compiles the model for these inputs' shapes, on a device that needs that. `bind` does it too."""

    def bind(self, feeds: dict[str, Value], shared: dict[str, str]) -> None:
        """Sets the inputs of later runs. `shared` pairs inputs with the outputs that reuse their buffers."""

    def pin(self, feeds: dict[str, Value], on_host: Collection[str] = ()) -> None:
        """Like `bind`, but inputs and outputs stay on the device, so that a run allocates and copies nothing.

        Outputs named in `on_host` come back. From here on a run may only queue its work.
        """

    def wait(self) -> None:
        """Returns when the device has done all that was queued."""

    def run(self) -> None:
        """Makes one whole inference."""

    def call(self) -> None:
        """Like `run`, but hands over the bound arrays again and takes the outputs, as a service does in each call."""

    def outputs(self) -> dict[str, Value]:
        """Gives the outputs of the last run."""

    def describe(self) -> SessionInfo:
        """Says what really runs."""

    def devices(self) -> list[tuple[str, str]]:
        """Lists the id and the name of each device that this provider could run on."""

    def providers(self) -> list[str]:
        """Lists every provider in this build of the runtime, by the runtime's names."""


def open_session(target: Target, model: Path) -> Session:
    """Loads the model. This is where a worker first imports its runtime."""
    session: Session = import_module(f"rooflight.backends.{target.runtime}.session").open_session(target, model)
    return session


def first_run(session: Session, spec: SessionSpec) -> float:
    """Binds the inputs and runs once. Gives the time of both in ms, without reading the inputs or compiling."""
    feeds = load_values(spec.feeds, raw=True)
    session.compile_for(feeds)
    began = time.perf_counter()
    with inputs_may_be_rejected():
        session.bind(feeds, spec.shared_buffers)
        session.run()
    return (time.perf_counter() - began) * 1000


def load_and_run(job: Job, spec: SessionSpec) -> Session:
    """Gives a session that has run once."""
    job.report("Loading the model")
    session = open_session(spec.target, spec.model)
    job.report("Running the model")
    first_run(session, spec)
    return session


def trivial_session(target: Target) -> Session:
    """Gives a session of the smallest useful model, ready to run."""
    session = open_session(target, job_file(TRIVIAL_MODEL))
    session.bind({"x": np.ones(TRIVIAL_INPUT_SIZE, np.float32)}, {})
    return session
