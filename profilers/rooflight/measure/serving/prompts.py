"""Makes a decoder's prompts: from text, from the user's samples, or at random."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from rooflight.errors import RooflightError
from rooflight.measure.serving.stepping import Stepping
from rooflight.measure.serving.tokenizer import open_tokenizer
from rooflight.models.file import ModelFile
from rooflight.models.inputs.files import read_inputs
from rooflight.models.inputs.folders import split_samples
from rooflight.records.spec import RunSpec

DEFAULT_TOKENS = 128
MAX_SAMPLES = 16
_UNKNOWN_VOCABULARY = 2  # Every table has these rows.


@dataclass(frozen=True)
class Prompt:
    tokens: NDArray[Any]  # the first axis is the sequence
    origin: Literal["text", "sample", "random"]
    others: dict[str, NDArray[Any]] = field(default_factory=dict)  # such as an encoder's output


def make_prompts(
    model: ModelFile, stepping: Stepping, spec: RunSpec, texts: Sequence[str], tokenizer: Path | None
) -> list[Prompt]:
    """The first one is timed. Real ones are cut to the request's number of tokens."""
    if texts and spec.inputs:
        raise RooflightError("two-kinds-of-prompt", "Give the prompts in {--prompt} or in {--inputs}, and not in both.")
    found = list(_from_text(model, stepping, texts, tokenizer) if texts else _from_samples(model, stepping, spec))
    prompts = [replace(prompt, tokens=prompt.tokens[: spec.tokens]) for prompt in found]
    for prompt in prompts:
        if not len(prompt.tokens):
            raise RooflightError("empty-prompt", "One of the prompts has no tokens. Leave it out.")
        if stepping.vocabulary and not 0 <= prompt.tokens.min() <= prompt.tokens.max() < stepping.vocabulary:
            raise RooflightError(
                "token-out-of-range",
                "A prompt holds a token that is not among the {count:count} that {model} knows. Make it with the "
                "model's own tokenizer.",
                count=stepping.vocabulary,
                model=model.name,
            )
    return prompts


def _from_text(model: ModelFile, stepping: Stepping, texts: Sequence[str], path: Path | None) -> Iterator[Prompt]:
    if not stepping.takes_ids:
        template = "{model} takes no token ids, so it cannot be given text. Leave out {--prompt}."
        raise RooflightError("takes-no-ids", template, model=model.name)
    if path is None:
        raise RooflightError(
            "no-tokenizer",
            "A text prompt needs a tokenizer.json beside {model}. Put it there, or give token ids in {--inputs}.",
            model=model.name,
        )
    tokenizer = open_tokenizer(path)
    for text in texts:
        # A byte that the terminal could not decode is a lone surrogate, which the tokenizer refuses.
        yield Prompt(np.array(tokenizer.encode(text.encode(errors="replace").decode()).ids, np.int64), "text")


def _from_samples(model: ModelFile, stepping: Stepping, spec: RunSpec) -> Iterator[Prompt]:
    """Each row of a sample is a prompt, without its padding. These are the samples that a calibration never sees."""
    for entries in split_samples(spec.inputs)[1][:MAX_SAMPLES]:
        sample = {name: np.asarray(given.content) for name, given in read_inputs(entries, model.graph).items()}
        others = {name: value for name, value in sample.items() if name not in stepping.stepped_inputs}
        if stepping.tokens not in sample:
            yield Prompt(_random_tokens(stepping, spec), "random", others)
            return
        tokens = sample[stepping.tokens]
        if tokens.ndim != len(declared := model.graph.value(stepping.tokens).shape or ()):
            template = "Input '{input}' has {wanted} axes, and a sample gives it {given}. Save it with all of them."
            raise RooflightError(
                "input-shape-mismatch", template, input=stepping.tokens, wanted=len(declared), given=tokens.ndim
            )
        rows = np.moveaxis(tokens, stepping.token_axis, 1) if stepping.token_axis else tokens[None]
        for index, row in enumerate(rows):
            visible = stepping.visible_tokens(sample, index)
            own = {
                name: each[index : index + 1] if each.shape[:1] == rows.shape[:1] else each
                for name, each in others.items()
            }
            yield Prompt(row if visible is None else row[visible], "sample", own)


def _random_tokens(stepping: Stepping, spec: RunSpec) -> NDArray[Any]:
    """For a model that takes embeddings, only their number counts."""
    rng = np.random.default_rng(abs(spec.seed))
    return rng.integers(stepping.vocabulary or _UNKNOWN_VOCABULARY, size=spec.tokens or DEFAULT_TOKENS)
