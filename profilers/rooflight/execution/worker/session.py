"""What the worker's tasks need of a runtime."""

from collections.abc import Collection
from pathlib import Path
from typing import Protocol

from rooflight.execution.worker.job import Job, Json, RunFailed
from rooflight.execution.worker.target import Target
from rooflight.execution.worker.values import Value, load_values


class Session(Protocol):
    def bind(self, feeds: dict[str, Value], shared: dict[str, str]) -> None:
        """Sets the inputs of later runs. `shared` pairs inputs with the outputs that reuse their buffers."""

    def pin(self, feeds: dict[str, Value], on_host: Collection[str] = ()) -> None:
        """Like `bind`, but inputs and outputs stay on the device, so that a run allocates and copies nothing.

        Outputs named in `on_host` come back. From here on a run may only queue its work.
        """

    def wait(self) -> None:
        """Returns when the device has done all that was queued."""

    def run(self) -> None:
        """One whole inference."""

    def outputs(self) -> dict[str, Value]:
        """Those of the last run."""

    def describe(self) -> Json:
        """`runtime`, `device`, `threads`, `precision` and `caveats`, as far as the runtime tells."""


def open_session(target: Target, model: Path) -> Session:
    if target.runtime == "openvino":
        from rooflight.backends.openvino.session import OpenVinoSession

        return OpenVinoSession(target, model)
    from rooflight.backends.onnxruntime.session import OrtSession

    return OrtSession(target, model)


def start(session: Session, work: Json) -> None:
    """Binds the inputs that a request names, and makes the first run."""
    try:
        session.bind(load_values(Path(work["feeds"]), raw=True), work["shared"])
        session.run()
    except MemoryError:
        raise
    except Exception as error:
        raise RunFailed(str(error)) from error


def load(job: Job, work: Json) -> Session:
    """A session that has run once."""
    job.report("Loading the model")
    session = open_session(Target(**work["target"]), Path(work["model"]))
    job.report("Running the model")
    start(session, work)
    return session
