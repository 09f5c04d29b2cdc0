"""Runs models on many cases in one worker. Outputs are compared there, so that large ones never travel."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rooflight.execution.worker.session import Session, SessionSpec, load_and_run, open_session
from rooflight.execution.worker.target import Target
from rooflight.execution.worker.task import Job, Task, is_from_runtime, message_of
from rooflight.execution.worker.values import Value, element_name, load_values, save_values
from rooflight.models.metrics import RUN_TO_RUN_ERROR, Difference, measure_difference

Values = dict[str, Value]


@dataclass(frozen=True)
class Step:
    """One inference."""

    feeds: Path
    unmasked: Path | None = None  # a .npy file of booleans, batch by position, if some positions are padding
    outputs_by_position: tuple[str, ...] = ()  # those that the mask may apply to


@dataclass(frozen=True)
class Case:
    """One sample. A prompt has several steps, each of which takes its KV cache from the step before."""

    name: str
    steps: tuple[Step, ...]
    outputs: tuple[str, ...]  # the ones that count
    cache_pairs: dict[str, str] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class SavedOutputs:
    files: tuple[Path, ...] = ()  # one for each step
    random: tuple[str, ...] = ()  # the outputs that differed in a second run
    failure: str | None = None  # what the runtime said, if the case did not run


@dataclass(frozen=True)
class Compared:
    steps: tuple[dict[str, Difference], ...] = ()
    failure: str | None = None


@dataclass(frozen=True)
class SaveOutputs(Task[list[SavedOutputs]]):
    """Saves a model's outputs for each case, or for as many as `max_seconds` allows but at least two."""

    target: Target
    model: Path
    cases: list[Case]
    run_twice: int = 0  # So many of the cases that run are run again, which reveals the random outputs.
    must_accept: Path | None = None  # The task fails if the model does not run on these feeds.
    max_seconds: float | None = None

    def run(self, job: Job) -> list[SavedOutputs]:
        if self.must_accept:
            session = load_and_run(job, SessionSpec(self.target, self.model, self.must_accept))
        else:
            job.report("Loading the model")
            session = open_session(self.target, self.model)
        deadline = time.monotonic() + (math.inf if self.max_seconds is None else self.max_seconds)
        saved: list[SavedOutputs] = []
        for index, case in enumerate(self.cases):
            done = sum(each.failure is None for each in saved)
            if done >= 2 and time.monotonic() >= deadline:
                break
            job.report("Computing outputs", index / len(self.cases))
            files = tuple(job.folder / f"case{index}-step{step}.npz" for step in range(len(case.steps)))
            try:
                saved.append(_save(session, case, files, twice=done < self.run_twice))
            except Exception as error:
                saved.append(SavedOutputs(failure=_runtime_message(error)))
        return saved


def _save(session: Session, case: Case, files: tuple[Path, ...], twice: bool) -> SavedOutputs:
    for file, outputs in zip(files, _run_steps(session, case), strict=True):
        save_values(file, outputs)
    if not twice:
        return SavedOutputs(files)
    steps = _compare_steps(session, case, files, (), with_kl=False)
    random = (name for name in case.outputs if any(step[name].error >= RUN_TO_RUN_ERROR for step in steps))
    return SavedOutputs(files, tuple(random))


@dataclass(frozen=True)
class Contender:
    model: Path
    cases: list[Case]  # with feeds of the types that this model takes


@dataclass(frozen=True)
class CompareOutputs(Task[list[list[Compared]]]):
    """Compares each model's outputs with the saved ones, case by case. A model that fails does not stop the rest."""

    target: Target
    contenders: list[Contender]
    references: list[tuple[Path, ...]]
    score_outputs: tuple[str, ...]
    with_kl: bool

    def run(self, job: Job) -> list[list[Compared]]:
        results = []
        for index, contender in enumerate(self.contenders):
            job.report("Comparing outputs", index / len(self.contenders))
            results.append(self._compare(contender))
        return results

    def _compare(self, contender: Contender) -> list[Compared]:
        try:
            session = open_session(self.target, contender.model)
        except Exception as error:
            return [Compared(failure=_runtime_message(error))] * len(contender.cases)
        results = []
        for case, files in zip(contender.cases, self.references, strict=True):
            try:
                results.append(Compared(_compare_steps(session, case, files, self.score_outputs, self.with_kl)))
            except Exception as error:
                results.append(Compared(failure=_runtime_message(error)))
        return results


def unmasked_positions(step: Step, name: str, value: Value) -> NDArray[np.bool_] | None:
    """Returns which positions of an output are not padding, if its first two axes are those of a padded mask."""
    if not step.unmasked or name not in step.outputs_by_position or not isinstance(value, np.ndarray):
        return None
    unmasked: NDArray[np.bool_] = np.load(step.unmasked)
    return unmasked if value.shape[:2] == unmasked.shape else None


def compare_step(
    step: Step, reference: Values, outputs: Values, score_outputs: tuple[str, ...], with_kl: bool
) -> dict[str, Difference]:
    return {
        name: measure_difference(
            _unmasked_part(step, name, reference[name]),
            _unmasked_part(step, name, value),
            name in score_outputs,
            with_kl,
        )
        for name, value in outputs.items()
    }


def _run_steps(session: Session, case: Case) -> Iterator[Values]:
    cache: Values = {}
    for step in case.steps:
        session.bind(load_values(step.feeds, raw=True) | cache, {})
        session.run()
        outputs = session.outputs()
        if len(case.steps) > 1:  # These are copied, as a runtime may write its next outputs into the same memory.
            cache = {past: np.array(outputs[present]) for past, present in case.cache_pairs.items()}
        yield {name: outputs.get(name) for name in case.outputs}


def _compare_steps(
    session: Session, case: Case, files: tuple[Path, ...], score_outputs: tuple[str, ...], with_kl: bool
) -> tuple[dict[str, Difference], ...]:
    return tuple(
        compare_step(step, load_values(file), outputs, score_outputs, with_kl)
        for step, file, outputs in zip(case.steps, files, _run_steps(session, case), strict=True)
    )


def _unmasked_part(step: Step, name: str, value: Value) -> Value:
    if not isinstance(value, np.ndarray):
        return value
    if value.dtype.names:
        import ml_dtypes  # Only outputs in bfloat16 or float8 need it.

        value = value.view(getattr(ml_dtypes, element_name(value)))
    unmasked = unmasked_positions(step, name, value)
    return value if unmasked is None else np.asarray(value[unmasked])


def _runtime_message(error: Exception) -> str:
    """Returns what the runtime said. Any other error is a fault of ours, and is raised again."""
    if not is_from_runtime(error):
        raise error
    return message_of(error)
