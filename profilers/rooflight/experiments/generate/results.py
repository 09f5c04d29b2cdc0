"""The outcome of `generate`."""

import statistics
from typing import Literal

from rooflight.records.base import Record
from rooflight.records.diagnostics import Diagnostic
from rooflight.records.run import Environment
from rooflight.records.serving import AnswerTimes, Variant


class Quality(Record, frozen=True):
    """A side's predictions when each token of a text is given. A figure is None if its scores held NaN or Inf."""

    perplexity: float | None  # on the prompts
    prompt_tokens: int  # those that were predicted: all but each prompt's first
    top1: float | None  # the share of positions at which its best token is the first side's
    positions: int  # in the prompts, and in the first side's answer


class Side(Record, frozen=True):
    """One model in one dtype."""

    name: str
    variant: Variant
    prompt_tokens: int
    batch: int
    answers: tuple[AnswerTimes, ...]  # the same answer, made several times
    cpu_cores: float
    peak_memory_bytes: int
    tokens: tuple[int, ...] = ()  # none if they could not be fed back
    text: str | None = None
    quality: Quality | None = None

    @property
    def typical(self) -> AnswerTimes:
        """The answer with the median total time. Its figures are reported, so that they add up."""
        return sorted(self.answers, key=lambda answer: answer.total_ms)[(len(self.answers) - 1) // 2]

    @property
    def tokens_per_s(self) -> float | None:
        """After the first token, over all of the batch's sequences."""
        steps_ms = self.typical.steps_ms
        return 1000 * self.batch / statistics.fmean(steps_ms) if steps_ms else None


class Generation(Record, frozen=True):
    sides: tuple[Side, ...]
    new_tokens: int
    prompt_origin: Literal["text", "sample", "random"]
    environment: Environment
    prompt: str | None = None  # the timed one's text, if it has any
    warnings: tuple[Diagnostic, ...] = ()
    id: str = ""

    @property
    def variants(self) -> tuple[Variant, ...]:
        return tuple(side.variant for side in self.sides)
