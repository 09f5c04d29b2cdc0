"""Runs models on many cases in one worker. Outputs are compared there, so that large ones never travel."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from rooflight.execution.worker.session import Session, open_session
from rooflight.execution.worker.target import Target
from rooflight.execution.worker.task import Job, Task, is_from_runtime
from rooflight.execution.worker.values import Value, element_name, load_values, save_values
from rooflight.models.metrics import RUN_TO_RUN_ERROR, Difference, measure_difference

Values = dict[str, Value]


@dataclass(frozen=True)
class Step:
    """One inference."""

    feeds: Path
    unmasked: Path | None = None  # a .npy file of booleans, batch by position, if some positions are padding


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
    """Saves a model's outputs for each case. The cases named in `run_twice` also reveal the random outputs."""

    target: Target
    model: Path
    cases: list[Case]
    run_twice: tuple[str, ...] = ()

    def run(self, job: Job) -> list[SavedOutputs]:
        job.report("Loading the model")
        session = open_session(self.target, self.model)
        saved = []
        for index, case in enumerate(self.cases):
            job.report("Computing outputs", index / len(self.cases))
            files = tuple(job.folder / f"case{index}-step{step}.npz" for step in range(len(case.steps)))
            try:
                saved.append(self._save(session, case, files))
            except Exception as error:
                saved.append(SavedOutputs(failure=_runtime_message(error)))
        return saved

    def _save(self, session: Session, case: Case, files: tuple[Path, ...]) -> SavedOutputs:
        for file, outputs in zip(files, _run_steps(session, case), strict=True):
            save_values(file, outputs)
        if case.name not in self.run_twice:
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


def has_positions(value: Value, unmasked_shape: tuple[int, ...]) -> bool:
    """Tells whether an output's first two axes are the batch and the positions of the mask."""
    return isinstance(value, np.ndarray) and value.shape[:2] == unmasked_shape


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
    steps = []
    for step, file, outputs in zip(case.steps, files, _run_steps(session, case), strict=True):
        reference = load_values(file)
        steps.append(
            {
                name: measure_difference(
                    _unmasked_part(reference[name], step), _unmasked_part(value, step), name in score_outputs, with_kl
                )
                for name, value in outputs.items()
            }
        )
    return tuple(steps)


def _unmasked_part(value: Value, step: Step) -> Value:
    if not isinstance(value, np.ndarray):
        return value
    if value.dtype.names:
        import ml_dtypes  # Only outputs in bfloat16 or float8 need it.

        value = value.view(getattr(ml_dtypes, element_name(value)))
    if step.unmasked and has_positions(value, (unmasked := np.load(step.unmasked)).shape):
        return np.asarray(value[unmasked])
    return value


def _runtime_message(error: Exception) -> str:
    """Returns what the runtime said. Any other error is a fault of ours, and is raised again."""
    if not is_from_runtime(error):
        raise error
    return str(error)
