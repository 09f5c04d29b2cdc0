"""What a fix is: a module with an `ID`, and a function `variants` from a `Subject` to the changes worth trying."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import onnx

from rooflight.backends.context import Workload
from rooflight.errors import RooflightError
from rooflight.models.file import open_model
from rooflight.models.weights import save_model


class NotApplicable(RooflightError):
    """There is nothing for the fix to do. The message says why."""


@dataclass(frozen=True)
class Subject:
    work: Workload  # with the fixes kept so far; `work.model` is that model, and is never changed
    asked_for: bool  # the user named this fix
    error_budget: float | None
    dtype: str  # as the user requested it


@dataclass(frozen=True)
class Candidate:
    work: Workload
    change: str  # what was done, in a few words
    notes: tuple[str, ...] = ()


# By name. Each is made only when called, and the trial keeps the fastest.
Variants = dict[str, Callable[[], Candidate]]


def on_file(work: Workload, path: Path) -> Workload:
    """The same inputs and target, for another model."""
    return replace(work, model=open_model(path), path=path)


def on_proto(work: Workload, changed: onnx.ModelProto) -> Workload:
    """The same for a changed `work.model.copy()`. Its weights go from file to file without being loaded."""
    path = work.runner.folder() / "model.onnx"
    save_model(changed, work.model.folder, path, single_file=False)
    return on_file(work, path)
