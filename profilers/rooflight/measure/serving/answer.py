"""Has one decoder, in one dtype, generate answers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs

from rooflight.backends.context import ExecutionContext
from rooflight.backends.observation import busy_warnings
from rooflight.backends.options import option_warnings
from rooflight.errors import RooflightError
from rooflight.execution.executor import Reply
from rooflight.execution.worker.generation import Generate, Generated
from rooflight.execution.worker.values import Value, load_values
from rooflight.measure.prepare import find_inputs
from rooflight.measure.serving.prompts import Prompt
from rooflight.measure.serving.request import variant_of
from rooflight.measure.serving.stepping import Stepping
from rooflight.models.prepared import PreparedModel
from rooflight.records.diagnostics import Diagnostic, diagnostic
from rooflight.records.serving import Variant


@dataclass(frozen=True)
class Question:
    stepping: Stepping
    prompts: Sequence[Prompt]  # The first one is answered.
    new_tokens: int
    is_scored: bool = False
    scored_answer: list[int] | None = None  # By default, the model's own.

    @property
    def length(self) -> int:
        """The number of tokens that the model is fed. The last one that it makes is not."""
        return len(self.prompts[0].tokens) + self.new_tokens - 1

    @property
    def longest(self) -> int:
        return max([self.length, *(len(prompt.tokens) for prompt in self.prompts if self.is_scored)])


@dataclass(frozen=True)
class Answered:
    variant: Variant
    generated: Generated
    batch: int
    peak_memory_bytes: int
    warnings: tuple[Diagnostic, ...]


def answer(question: Question, context: ExecutionContext) -> Answered:
    """The inputs are planned as those of the last step, so that a failure can be put down to the length."""
    stepping = question.stepping
    if stepping.capacity and question.longest > stepping.capacity:
        raise RooflightError(
            "sequence-too-long",
            "The model's cache holds {capacity:count} tokens, and this needs {length:count}. Lower {--tokens} or "
            "{--new-tokens}.",
            capacity=stepping.capacity,
            length=question.longest,
        )
    if stepping.max_positions and question.longest > stepping.max_positions:
        raise _too_long(stepping.max_positions, question.longest)
    last_step = structs.replace(
        context.spec,
        phase="decode",
        tokens=None if stepping.capacity else max(1, question.length - 1),
        inputs=(),
        shapes=context.spec.shapes | {name: value.shape for name, value in question.prompts[0].others.items()},
    )
    try:
        return find_inputs(replace(context, spec=last_step), lambda given: _answer(question, given, context))[1]
    except RooflightError as error:
        if error.code != "sequence-too-long":
            raise
        raise _too_long(error.diagnostic.parameters["limit"], question.length) from error


def _too_long(limit: int, length: int) -> RooflightError:
    template = (
        "The model has {limit:count} positions, and this needs {length:count}. Lower {--tokens} or {--new-tokens}."
    )
    return RooflightError("sequence-too-long", template, limit=limit, length=length)


def _answer(question: Question, prepared: PreparedModel, context: ExecutionContext) -> Answered:
    spec, stepping = context.spec, question.stepping
    if spec.dtype != "as-is":
        from rooflight.measure.convert import convert  # A model as it is does not need it.

        prepared = convert(prepared, context, spec.dtype)
    template = stepping.template(load_values(prepared.feeds), question.longest, spec.share_kv)
    prompts = question.prompts if question.is_scored else question.prompts[:1]
    files = [context.save_feeds(_as_inputs(prompt, stepping, template)) for prompt in prompts]
    task = Generate(
        context.target,
        prepared.path,
        stepping.rules,
        stepping.cache_layout(spec.share_kv),
        context.save_feeds(template),
        stepping.output,
        stepping.scores is not None,
        stepping.gives_probabilities,
        files[0],
        question.new_tokens,
        spec.runs,
        files if question.is_scored else [],
        question.scored_answer,
    )
    reply = context.run(task)
    assert prepared.plan.decoding
    return Answered(
        variant_of(prepared, context, reply.result.info),
        reply.result,
        prepared.plan.decoding.batch,
        reply.result.peak_memory_bytes or reply.peak_memory_bytes,
        (*option_warnings(context.provider, spec.options), *_warnings(stepping, reply), *busy_warnings(reply)),
    )


def _as_inputs(prompt: Prompt, stepping: Stepping, template: dict[str, Value]) -> dict[str, Value]:
    """Lays the prompt out as the model takes it. Each sequence of a batch gets the same one."""
    one_token, axis = np.asarray(template[stepping.tokens]), stepping.token_axis
    tokens = np.repeat(one_token, len(prompt.tokens), axis)
    if stepping.takes_ids or prompt.origin != "random":
        np.moveaxis(tokens, axis, min(axis, 1))[...] = prompt.tokens
    return {**prompt.others, stepping.tokens: tokens}


def _warnings(stepping: Stepping, reply: Reply[Generated]) -> Iterator[Diagnostic]:
    if stepping.scores is None:
        cause = "gives no score for each token" if stepping.takes_ids else "takes no plain token ids"
        template = (
            "The model {cause}, so each step was fed the same token. The times leave out choosing a token and "
            "whatever turns it into the next input."
        )
        yield diagnostic("tokens-not-fed-back", template, cause=cause)
    if stepping.rules.takes_one_token:
        template = "The model takes one token at a time, so the first token waits for a step for each of the prompt's."
        yield diagnostic("prompt-fed-by-token", template)
    if reply.result.non_finite:
        template = "The scores hold NaN or Inf, so the answer means nothing. Try a wider type in {--dtype}."
        yield diagnostic("scores-not-finite", template)
