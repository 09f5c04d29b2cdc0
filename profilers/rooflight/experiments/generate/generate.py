"""From requests to a finished generation."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from rooflight.errors import RooflightError
from rooflight.execution import machine
from rooflight.execution.control import Control
from rooflight.execution.lock import exclusive
from rooflight.experiments.generate.quality import quality_of
from rooflight.experiments.generate.results import Generation, Side
from rooflight.measure.prepare import open_context
from rooflight.measure.serving.answer import Answered, Question, answer
from rooflight.measure.serving.prompts import make_prompts
from rooflight.measure.serving.request import check_counts, check_served
from rooflight.measure.serving.stepping import Stepping
from rooflight.measure.serving.tokenizer import find_tokenizer, open_tokenizer
from rooflight.models.file import open_model
from rooflight.records.diagnostics import Diagnostic, diagnostic
from rooflight.records.serving import AnswerTimes
from rooflight.records.spec import RunSpec

MAX_TOKENS = 1_000_000
MIN_SCORED_TOKENS = 200


@dataclass(frozen=True)
class _Entrant:
    name: str
    spec: RunSpec
    question: Question
    tokenizer: Path | None


def generate(specs: Sequence[RunSpec], new_tokens: int, texts: Sequence[str], control: Control) -> Generation:
    """Measures each request in turn. One after the first that fails is left out, with a warning."""
    for spec in specs:
        _check(spec, new_tokens)
    deadline = time.monotonic() + (specs[0].timeout_s or math.inf)
    control.report("Reading the model")
    first, *others = _entrants(specs, new_tokens, texts)

    def run(entrant: _Entrant, question: Question) -> Answered:
        with open_context(entrant.spec, control.within(entrant.name) if others else control, deadline) as context:
            return answer(question, context)

    warnings = list(_prompt_warnings(first))
    with exclusive(control, first.spec.timeout_s):
        baseline = run(first, first.question)
        answered = [(first, baseline)]
        for entrant in others:
            try:
                question = replace(entrant.question, scored_answer=baseline.generated.answers[0].tokens)
                answered.append((entrant, run(entrant, question)))
            except RooflightError as error:
                template = "{side} could not be measured. {cause}"
                warnings.append(diagnostic("side-failed", template, side=entrant.name, cause=error))
    sides = tuple(_side(entrant, each, baseline) for entrant, each in answered)
    for entrant, each in answered:
        named = (diagnostic(it.code, "{side}: {warning}", side=entrant.name, warning=it) for it in each.warnings)
        warnings += named if others else each.warnings
    if len(sides) > 1:
        warnings += _quality_warnings(first, sides)
    timed = first.question.prompts[0]
    prompt = _text(first, timed.tokens.tolist())
    return Generation(sides, new_tokens, timed.origin, machine.environment(), prompt, tuple(warnings))


def _check(spec: RunSpec, new_tokens: int) -> None:
    check_served(spec, "Generating")
    check_counts("--new-tokens", [new_tokens], MAX_TOKENS)
    check_counts("--tokens", [] if spec.tokens is None else [spec.tokens], MAX_TOKENS)
    if spec.phase:
        raise RooflightError("has-both-phases", "An answer is a prefill and then decoding. Leave out {--phase}.")


def _entrants(specs: Sequence[RunSpec], new_tokens: int, texts: Sequence[str]) -> list[_Entrant]:
    """Reads every model and its prompts, so that a mistake shows before anything is measured."""
    models = {spec.model: open_model(spec.model) for spec in specs}
    names = [model.name for model in models.values()]
    several_dtypes = len({spec.dtype for spec in specs}) > 1
    steppings = {source: Stepping(model) for source, model in models.items()}
    entrants: list[_Entrant] = []
    for spec in specs:
        model, stepping = models[spec.model], steppings[spec.model]
        tokenizer = find_tokenizer(model.path) or (entrants[0].tokenizer if entrants else None)
        prompts = make_prompts(model, stepping, spec, texts, tokenizer)
        question = Question(stepping, prompts, new_tokens)
        is_scored = len(specs) > 1 and _can_compare(question, entrants[0].question if entrants else question)
        name = model.name if names.count(model.name) == 1 else spec.model
        if several_dtypes:
            name = f"{name}, {spec.dtype}" if len(models) > 1 else spec.dtype
        entrants.append(_Entrant(name, spec, replace(question, is_scored=is_scored), tokenizer))
    return entrants


def _can_compare(question: Question, first: Question) -> bool:
    if first.prompts[0].origin == "random" or not (question.stepping.scores and first.stepping.scores):
        return False
    if len({question.stepping.vocabulary, first.stepping.vocabulary} - {None}) > 1:
        return False
    pairs = zip(question.prompts, first.prompts, strict=False)
    return all(np.array_equal(mine.tokens, theirs.tokens) for mine, theirs in pairs)


def _side(entrant: _Entrant, answered: Answered, baseline: Answered) -> Side:
    generated, first_scores = answered.generated, baseline.generated.scores
    tokens = generated.answers[0].tokens
    is_comparable = generated.scores.best and generated.scores.vocabulary == first_scores.vocabulary
    return Side(
        entrant.name,
        answered.variant,
        len(entrant.question.prompts[0].tokens),
        answered.batch,
        tuple(AnswerTimes(each.first_token_ms, tuple(each.steps_ms)) for each in generated.answers),
        generated.cpu_cores,
        answered.peak_memory_bytes,
        tuple(tokens),
        _text(entrant, tokens),
        quality_of(generated.scores, first_scores) if is_comparable else None,
    )


def _text(entrant: _Entrant, tokens: list[int]) -> str | None:
    """The answer to random tokens is not worth reading."""
    question = entrant.question
    if not entrant.tokenizer or not question.stepping.scores or question.prompts[0].origin == "random":
        return None
    with suppress(RooflightError):  # Prompts that came as ids are measured whatever lies beside the model.
        return open_tokenizer(entrant.tokenizer).decode(tokens, skip_special_tokens=False)
    return None


def _prompt_warnings(first: _Entrant) -> Iterator[Diagnostic]:
    length = len(first.question.prompts[0].tokens)
    if length < (first.spec.tokens or 0):
        template = "The prompt has only {length:count} tokens. {--tokens} cuts a real prompt, and never pads it."
        yield diagnostic("prompt-is-shorter", template, length=length)


def _quality_warnings(first: _Entrant, sides: Sequence[Side]) -> Iterator[Diagnostic]:
    if first.question.prompts[0].origin == "random":
        template = (
            "Only speed is compared. For top-1 agreement and perplexity, give real prompts in {--prompt} or {--inputs}."
        )
        yield diagnostic("quality-needs-prompts", template)
        return
    for side in sides[1:]:
        if side.quality is None:
            template = "{side} and the first do not both score the same vocabulary, so only their speed is compared."
            yield diagnostic("vocabularies-differ", template, side=side.name)
    if (quality := sides[0].quality) and quality.prompt_tokens < MIN_SCORED_TOKENS:
        template = "Perplexity rests on only {count} tokens. Give longer prompts, or more of them."
        yield diagnostic("few-tokens-scored", template, count=quality.prompt_tokens)
