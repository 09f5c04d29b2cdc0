"""What a rewrite is: a module with an `ID`, and a function `variants` from a `Subject` to the changes worth trying."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import onnx

from rooflight.backends.context import ExecutionContext
from rooflight.errors import RooflightError
from rooflight.models.file import open_model
from rooflight.models.prepared import PreparedModel
from rooflight.models.weights import save_model


class NotApplicable(RooflightError):
    """There is nothing for the fix to do. The message says why."""


@dataclass(frozen=True)
class Subject:
    prepared: PreparedModel  # with the fixes kept so far
    context: ExecutionContext
    asked_for: bool  # the user named this fix
    error_budget: float | None
    dtype: str  # as the user requested it


@dataclass(frozen=True)
class Candidate:
    prepared: PreparedModel
    change: str  # what was done, in a few words
    notes: tuple[str, ...] = ()  # what the result assumes; they go into the report's headline
    computes_in: str | None = None  # "fp16" or "bf16", which some providers must be told of


# By name. Each is made only when called, and the trial keeps the fastest.
Variants = dict[str, Callable[[], Candidate]]


def on_file(prepared: PreparedModel, path: Path) -> PreparedModel:
    """Gives another model with the same inputs."""
    return replace(prepared, model=open_model(path), path=path)


def on_proto(subject: Subject, changed: onnx.ModelProto) -> PreparedModel:
    """The same for a changed copy of the subject's model. Its weights go from file to file without being loaded."""
    path = subject.context.new_folder() / "model.onnx"
    save_model(changed, subject.prepared.model.folder, path, single_file=False)
    return on_file(subject.prepared, path)
