"""Runs a decoder's prefill and a greedy decode loop, and scores the tokens of a text."""

import gc
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from rooflight.execution.worker.decode_steps import Arrays, StepRules
from rooflight.execution.worker.memory import peak_memory_bytes
from rooflight.execution.worker.rejection import inputs_may_be_rejected
from rooflight.execution.worker.session import SessionInfo
from rooflight.execution.worker.target import Target
from rooflight.execution.worker.task import Job, Task
from rooflight.execution.worker.values import element_name, load_values

_WARM_UP_TOKENS = 3
_MAX_ANSWERS, _BUDGET_S = 5, 15.0  # No further answer starts after this long.


@dataclass(frozen=True)
class CacheLayout:
    pairs: dict[str, str]  # from each past input to its present output
    made_once: dict[str, str]  # the same, for what only the first step computes: the keys of an encoder's output
    shared: bool  # Each past and its present are one buffer, which holds the whole answer from the start.


class CachedSession(Protocol):
    """A decoder that keeps its cache between steps. Each backend's `decoding` module opens one."""

    def restart(self, empty_cache: Arrays) -> None:
        """Forgets the tokens so far."""

    def step(self, feeds: Arrays) -> NDArray[Any]:
        """Runs once, and gives the output that was asked for. It is valid until the next step."""

    def describe(self) -> SessionInfo: ...


@dataclass(frozen=True)
class Answer:
    first_token_ms: float
    steps_ms: list[float]  # one for each later token
    tokens: list[int]  # of the batch's first sequence; none if the model's output cannot be fed back


@dataclass(frozen=True)
class Scores:
    """What a model made of a text, when each token of it was given."""

    best: list[int] = field(default_factory=list)  # its choice for the next token, at each position; -1 if that is NaN
    losses: list[float] = field(default_factory=list)  # -log p of each of the prompts' tokens but their first
    vocabulary: int = 0


@dataclass(frozen=True)
class Generated:
    answers: list[Answer]
    cpu_cores: float
    peak_memory_bytes: int
    non_finite: bool  # The scores that chose a token held NaN or Inf.
    scores: Scores
    info: SessionInfo


@dataclass(frozen=True)
class Generate(Task[Generated]):
    target: Target
    model: Path
    rules: StepRules
    cache: CacheLayout
    template: Path  # as `rules` describes it, with an empty cache
    output: str  # It holds the next token's scores if `is_greedy`. Otherwise, reading it only ends a step.
    is_greedy: bool
    gives_probabilities: bool
    prompt: Path  # the tokens, and any other inputs that come with them
    new_tokens: int
    runs: int | None
    scored_prompts: list[Path]
    scored_answer: list[int] | None  # It follows the first of those. By default, it is the model's own.

    def run(self, job: Job) -> Generated:
        job.report("Loading the model")
        backend = import_module(f"rooflight.backends.{self.target.runtime}.decoding")
        loop = _Loop(self, backend.open_decoder(self.target, self.model, self.cache, self.output))
        with inputs_may_be_rejected():
            job.report("Warming up")
            loop.answer(min(_WARM_UP_TOKENS, self.new_tokens))
            began, cpu_before_s = time.perf_counter(), time.process_time()
            answers: list[Answer] = []
            while len(answers) < (self.runs or _MAX_ANSWERS):
                job.report("Generating", len(answers) / (self.runs or _MAX_ANSWERS))
                answers.append(loop.answer(self.new_tokens))
                if not self.runs and time.perf_counter() - began > _BUDGET_S:
                    break
            cpu_cores = (time.process_time() - cpu_before_s) / (time.perf_counter() - began)
            peak_bytes = peak_memory_bytes()
            scores = self._score(job, loop, answers[0].tokens if self.scored_answer is None else self.scored_answer)
        return Generated(answers, cpu_cores, peak_bytes, loop.non_finite, scores, loop.session.describe())

    def _score(self, job: Job, loop: "_Loop", answer: list[int]) -> Scores:
        best, losses, vocabulary = [], [], 0
        for index, prompt in enumerate(self.scored_prompts):
            job.report("Scoring the prompts", index / len(self.scored_prompts))
            for row, following in loop.rows_of_scores(prompt, [] if index else answer[:-1]):
                best.append(int(row.argmax()) if row.max() < np.inf else -1)
                vocabulary = len(row)
                if following is not None:
                    losses.append(_loss(row, following, self.gives_probabilities))
        return Scores(best, losses, vocabulary)


class _Loop:
    def __init__(self, task: Generate, session: CachedSession) -> None:
        self._task, self._rules, self.session = task, task.rules, session
        self._template = _load_arrays(task.template)
        self._empty_cache = {name: self._template.pop(name) for name in (*task.cache.pairs, *task.cache.made_once)}
        self._one_token = self._template[task.rules.tokens]
        self._batch = len(self._one_token) if task.rules.token_axis else 1
        self.non_finite = False
        self._gives_every_position = False

    def answer(self, new_tokens: int) -> Answer:
        """Each time includes making the step's inputs, and choosing the token."""
        template, prompt = self._begin(self._task.prompt)
        pieces = self._split(prompt, whole=not self._rules.takes_one_token)
        chosen, cached, tokens = [], 0, self._one_token
        gc.disable()
        try:
            moments = [time.perf_counter()]
            for _ in range(new_tokens):
                for piece in pieces:
                    output = self.session.step(self._rules.inputs(template, piece, cached))
                    cached += piece.shape[self._rules.token_axis]
                if self._task.is_greedy:
                    tokens = self._choose(output)
                    chosen.append(tokens.item(0))
                pieces = [tokens]
                moments.append(time.perf_counter())
        finally:
            gc.enable()
        first_ms, *steps_ms = (np.diff(moments) * 1000).tolist()
        return Answer(first_ms, steps_ms, chosen)

    def rows_of_scores(self, file: Path, answer: list[int]) -> Iterator[tuple[NDArray[Any], int | None]]:
        """Yields the scores after each token of a prompt and then of an answer, with the prompt's next token."""
        template, prompt = self._begin(file)
        pieces = self._split(prompt, whole=self._gives_every_position)
        pieces += [np.full_like(self._one_token, token) for token in answer]
        following, cached = iter(prompt.reshape(self._batch, -1)[0, 1:].tolist()), 0
        for piece in pieces:
            output = self.session.step(self._rules.inputs(template, piece, cached))
            cached += piece.shape[self._rules.token_axis]
            for row in self._by_position(output)[0]:
                yield _as_float32(row), next(following, None)

    def _begin(self, file: Path) -> tuple[Arrays, NDArray[Any]]:
        given = _load_arrays(file)
        self.session.restart(self._empty_cache)
        return self._template | given, given[self._rules.tokens]

    def _split(self, prompt: NDArray[Any], whole: bool) -> list[NDArray[Any]]:
        axis = self._rules.token_axis
        return [prompt] if whole else [np.take(prompt, [index], axis) for index in range(prompt.shape[axis])]

    def _choose(self, output: NDArray[Any]) -> NDArray[Any]:
        scores = self._by_position(output)
        self._gives_every_position |= scores.shape[1] > 1  # Some exports give only the last one's scores.
        last = _as_float32(scores[:, -1])
        best: NDArray[Any] = last.argmax(axis=-1)
        self.non_finite |= not np.isfinite(last[0, best[0]])  # NumPy takes a NaN for the largest.
        return best.astype(self._one_token.dtype).reshape(self._one_token.shape)

    def _by_position(self, output: NDArray[Any]) -> NDArray[Any]:
        return output.reshape(self._batch, -1, output.shape[-1])


def _load_arrays(path: Path) -> Arrays:
    return {name: value for name, value in load_values(path, raw=True).items() if isinstance(value, np.ndarray)}


def _as_float32(scores: NDArray[Any]) -> NDArray[Any]:
    if element_name(scores) == "bfloat16":  # It is the upper half of a float32.
        return (scores["bfloat16"].astype(np.uint32) << 16).view(np.float32)
    return scores.astype(np.float32, copy=False)


def _loss(scores: NDArray[Any], token: int, are_probabilities: bool) -> float:
    if are_probabilities:
        return -float(np.log(scores[token]))
    shifted = scores - scores.max()
    return float(np.log(np.exp(shifted).sum(dtype=np.float64)) - shifted[token])
