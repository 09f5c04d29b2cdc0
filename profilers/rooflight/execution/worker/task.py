"""What a task is: a typed request that a worker turns into a typed result."""

import json
import locale
import os
import traceback
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from rooflight.records.diagnostics import Diagnostic

# The files in a job's folder. A worker speaks through files, because runtimes print on stdout.
REQUEST, PROGRESS, REPLY, LOG, TRIVIAL_MODEL = "request.json", "progress.jsonl", "reply.json", "log.txt", "trivial.onnx"
JOB_FOLDER_VARIABLE = "ROOFLIGHT_JOB_FOLDER"
TRIVIAL_INPUT_SIZE = 4  # the trivial model is y = Relu(x), on so many floats

Result = TypeVar("Result", covariant=True)


@dataclass(frozen=True)
class Job:
    """One running task's folder, in which it may leave files for the caller."""

    folder: Path

    def report(self, stage: str, done: float | None = None) -> None:
        with (self.folder / PROGRESS).open("a", encoding="utf-8") as file:
            file.write(json.dumps([stage, done]) + "\n")


class Task(ABC, Generic[Result]):
    """Subclasses are frozen dataclasses, whose fields are the request. See `codec` for the types that may travel.

    The caller imports a task's module too, so that module must not import a runtime until `run` is called.
    """

    @abstractmethod
    def run(self, job: Job) -> Result:
        """Does the work, in the worker."""


class RunFailed(Exception):
    """The model loaded but did not run, so other inputs may do better."""


class ProviderAbsent(Exception):
    """This interpreter does not have the provider."""


class ProviderFailed(Exception):
    """The provider is there, but cannot start."""


@dataclass(frozen=True)
class Failure:
    """An exception in a worker, as the caller hears of it."""

    exception: str  # the name of its type
    message: str
    from_runtime: bool = False  # the runtime refused the model or the options; otherwise our own code failed
    diagnostic: Diagnostic | None = None  # of a RooflightError

    @classmethod
    def of(cls, error: Exception) -> "Failure":
        name = type(error).__name__
        return cls(name, message_of(error) or name, is_from_runtime(error), getattr(error, "diagnostic", None))


def message_of(error: Exception) -> str:
    """Returns an error's text, even if it was lost on its way out of the runtime.

    DirectML quotes Windows, in the system's language and code page. The binding fails to read that as UTF-8, and
    raises a UnicodeDecodeError that holds the message's bytes.
    """
    for each in (error, error.__cause__):
        if isinstance(each, UnicodeDecodeError) and is_from_runtime(each):
            return each.object.decode(locale.getencoding(), errors="replace")
    return str(error)


def is_from_runtime(error: Exception) -> bool:
    """Runtimes raise their own types, RuntimeError from C++, and ValueError from their Python wrappers."""
    if type(error) is RuntimeError or type(error).__module__.startswith(("onnxruntime", "openvino")):
        return True
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    module = frames[-1].f_globals.get("__name__", "") if frames else ""
    return isinstance(error, ValueError) and module.startswith(("onnxruntime", "openvino"))


def temporary_folder_variables(folder: Path) -> dict[str, str]:
    """Gives the environment variables that keep a runtime's temporary files in a job's folder."""
    return dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(folder))


def job_file(name: str) -> Path:
    """A file in the folder of the job that this worker is running."""
    return Path(os.environ.get(JOB_FOLDER_VARIABLE, ""), name)
