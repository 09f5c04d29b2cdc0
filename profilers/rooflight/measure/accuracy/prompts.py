"""Cuts a decoder's prompt into the inputs of a prefill and of the decode steps that follow it."""

import numpy as np

from rooflight.measure.accuracy.tasks import Values
from rooflight.models.inputs.decoder import Axis, Decoder
from rooflight.models.inputs.roles import Role, RoleKind


def prompt_length(decoder: Decoder, feeds: Values) -> int:
    """Returns the number of tokens, or 0 if the inputs come with a cache and so are no prompt."""
    return 0 if _length(feeds, decoder.cached[0]) else _length(feeds, decoder.new[0])


def cut_prompt(decoder: Decoder, roles: dict[str, Role], prompt: Values, start: int, end: int) -> Values:
    """Returns the inputs for the tokens from `start` up to `end`. The caller supplies the cache of those before."""
    part = dict(prompt)
    for axes, first in ((decoder.new, start), (decoder.total, 0)):
        for name, axis in axes:
            part[name] = np.take(np.asarray(part[name]), range(first, end), axis)
    numbers = {
        RoleKind.LENGTH: end,
        RoleKind.LAST_POSITION: end - 1,
        RoleKind.CACHED_LENGTH: start,
        RoleKind.SWITCH: start > 0,
    }
    for name, role in roles.items():
        if role.kind in numbers:
            part[name] = np.full_like(np.asarray(part[name]), numbers[role.kind])
    return part


def can_cut(decoder: Decoder, feeds: Values, decode_steps: int) -> bool:
    """Tells whether the inputs are a prompt with tokens to spare. A mask of another length is a static cache's."""
    tokens = prompt_length(decoder, feeds)
    return tokens > decode_steps and all(_length(feeds, axis) == tokens for axis in decoder.total)


def _length(feeds: Values, axis: Axis) -> int:
    return int(np.asarray(feeds[axis[0]]).shape[axis[1]])
