"""Makes the inputs of each step of a decoder, apart from its cache."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Mask:
    causal: bool  # Its last axis but one has a row for each new token.
    length: int | None  # if the model fixes it, as for a static cache


@dataclass(frozen=True)
class StepRules:
    """How a decoder's inputs follow from the tokens so far.

    They apply to a template, which holds the inputs of one decode step. In it, a mask's last axis has two values: that
    for a hidden token, and that for a visible one.
    """

    tokens: str  # the input that takes ids, or embeddings
    token_axis: int
    takes_one_token: bool  # so that a prompt is fed token by token
    repeated: dict[str, int]  # inputs with the same value for each new token, and the axis of those
    positions: list[str]
    masks: dict[str, Mask]
    lengths: dict[str, int]  # inputs that hold the number of tokens so far, plus this
    cached_lengths: list[str]
    cache_switches: list[str]  # true once there is a cache

    def inputs(self, template: Arrays, tokens: NDArray[Any], start: int) -> Arrays:
        """Returns the inputs that feed `tokens`, after `start` cached ones."""
        count = tokens.shape[self.token_axis]
        end, places = start + count, np.arange(start, start + count)
        feeds = {**template, self.tokens: tokens}
        for name, axis in self.repeated.items():
            feeds[name] = np.repeat(template[name], count, axis)
        for name in self.positions:
            like = template[name]
            feeds[name] = np.empty((*like.shape[:-1], count) if like.ndim else (), like.dtype)
            feeds[name][...] = places if like.ndim else start
        for name, mask in self.masks.items():
            keys = np.arange(mask.length or end)
            values = template[name][..., 0, :] if mask.causal else template[name]
            visible = keys <= places[:, None] if mask.causal else keys < end
            feeds[name] = np.take(values, visible.astype(np.intp), axis=-1)
        numbers = {name: end + offset for name, offset in self.lengths.items()}
        numbers |= dict.fromkeys(self.cached_lengths, start) | dict.fromkeys(self.cache_switches, start > 0)
        return feeds | {name: np.full_like(template[name], number) for name, number in numbers.items()}
