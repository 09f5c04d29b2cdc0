"""Works out from a decoder's graph how to step it: which inputs follow the tokens, and where its scores come out."""

import os
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rooflight.errors import RooflightError
from rooflight.execution.worker.decode_steps import Mask, StepRules
from rooflight.execution.worker.generation import CacheLayout
from rooflight.execution.worker.values import Value
from rooflight.models.dtypes.rounding import saturating_cast
from rooflight.models.file import ModelFile
from rooflight.models.inputs.dataflow import DataFlow
from rooflight.models.inputs.decoder import find_decoder
from rooflight.models.inputs.roles import RoleKind, infer_roles
from rooflight.models.inputs.sizes import linking_names
from rooflight.models.scores import find_score_outputs
from rooflight.records import elements

_ONE_TOKEN_OP = "DecoderMaskedMultiHeadAttention"
_LENGTH_OFFSETS = {RoleKind.LENGTH: 0, RoleKind.LAST_POSITION: -1}
_VOCABULARY_SLACK = 0.1  # Either the embeddings or the scores may be padded.


class Stepping:
    """Raises an error for a model that is no decoder, or that cannot take a single token."""

    def __init__(self, model: ModelFile) -> None:
        self._graph, self._flow = model.graph, DataFlow(model.graph)
        self._roles = infer_roles(self._flow)
        decoder = find_decoder(self._flow, self._roles)
        if decoder is None:
            raise RooflightError(
                "not-a-decoder",
                "{model} has no KV cache: no past inputs that it extends and returns. Export the decoder with its "
                "cache, or try the sample llama-decoder.",
                model=model.name,
            )
        self._decoder = decoder
        self.tokens, self.token_axis = decoder.new[0]
        self._width = self._flow.size(self.tokens, self.token_axis)
        if self._width not in (None, 1):
            raise RooflightError(
                "fixed-token-count",
                "Input '{input}' takes exactly {count} tokens, so the model cannot decode one at a time. Export it "
                "with that axis dynamic.",
                input=self.tokens,
                count=self._width,
            )
        role = self._roles[self.tokens]
        self.takes_ids = role.kind is RoleKind.INDICES and len(self._flow.shape(self.tokens)) <= 2
        self.vocabulary = role.limit if self.takes_ids else None
        self.capacity = self._flow.size(*decoder.cached[0])  # of a static cache
        limits = (each.limit for each in self._roles.values() if each.kind is RoleKind.POSITIONS)
        self.max_positions = min(filter(None, limits), default=None)  # of a table that they index
        self._cache_readers = [use.node for use in self._flow.uses(decoder.cached[0][0])]

    @cached_property
    def rules(self) -> StepRules:
        def having(kind: RoleKind) -> list[str]:
            return [name for name, role in self._roles.items() if role.kind is kind]

        positions = [name for name in having(RoleKind.POSITIONS) if self._flow.size(name, -1) in (None, 1)]
        masks = {
            name: Mask((name, axis - 1) in self._decoder.new, self._flow.size(name, axis))
            for name, axis in self._decoder.total
        }
        links = linking_names({name: self._flow.shape(name) for name in self._roles})
        sequence = links.get((self.tokens, self.token_axis))
        stepped = {self.tokens, *positions, *masks, *self._decoder.cache_pairs}
        return StepRules(
            self.tokens,
            self.token_axis,
            takes_one_token=self._width == 1 or any(node.op == _ONE_TOKEN_OP for node in self._cache_readers),
            repeated={name: axis for (name, axis), dim in links.items() if dim == sequence and name not in stepped},
            positions=positions,
            masks=masks,
            lengths={name: offset for kind, offset in _LENGTH_OFFSETS.items() for name in having(kind)},
            cached_lengths=having(RoleKind.CACHED_LENGTH),
            cache_switches=having(RoleKind.SWITCH),
        )

    @cached_property
    def scores(self) -> str | None:
        """The output with a score for each token of the vocabulary, if the model has one and takes ids."""
        recognised = find_score_outputs(self._graph)
        for name in sorted(self._own_outputs, key=lambda name: name not in recognised) if self.takes_ids else ():
            width = self._flow.size(name, -1)
            if width and self.vocabulary:
                if abs(width / self.vocabulary - 1) <= _VOCABULARY_SLACK:
                    return name
            elif name in recognised:
                return name
        return None

    @property
    def output(self) -> str:
        return self.scores or next(iter(self._own_outputs), next(iter(self._graph.outputs)))

    @property
    def gives_probabilities(self) -> bool:
        producer = self._graph.producers.get(self._flow.origin(self.output))
        return producer is not None and producer.op == "Softmax"

    @property
    def stepped_inputs(self) -> set[str]:
        """The inputs that the loop makes itself, whatever a sample holds."""
        rules = self.rules
        named = (
            rules.repeated,
            rules.positions,
            rules.masks,
            rules.lengths,
            rules.cached_lengths,
            rules.cache_switches,
        )
        return {self.tokens, *self._decoder.cache_pairs, *(name for names in named for name in names)}

    def cache_layout(self, shared: bool) -> CacheLayout:
        return CacheLayout(self._decoder.cache_pairs, self._made_once, shared)

    def visible_tokens(self, sample: Mapping[str, NDArray[Any]], row: int) -> NDArray[np.bool_] | None:
        """Returns which tokens of a sample's row are not padding, if it has a mask that says so."""
        for name in self.rules.masks.keys() & sample.keys():
            if sample[name].shape == sample[self.tokens].shape[:2]:
                return np.asarray((sample[name][row] != 0) == (self._roles[name].kind is RoleKind.ONES))
        return None

    def template(self, step: Mapping[str, Value], length: int, shared: bool) -> dict[str, Value]:
        """Turns one decode step's inputs into what `rules` needs, with an empty cache for so many tokens."""
        template = dict(step)
        in_place = any(
            node.op == _ONE_TOKEN_OP or node.attributes.get("past_present_share_buffer") for node in self._cache_readers
        )
        capacity = self.capacity or (length if shared or in_place else 0)
        for name, axis in self._decoder.cached:
            like = np.asarray(step[name])
            template[name] = np.zeros((*like.shape[:axis], capacity, *like.shape[axis + 1 :]), like.dtype)
        for name in self.rules.masks:
            like = np.asarray(step[name])
            template[name] = np.broadcast_to(self._mask_values(name, like.dtype), (*like.shape[:-1], 2))
        return template

    def _mask_values(self, name: str, dtype: np.dtype[Any]) -> NDArray[Any]:
        """Returns the value for a hidden token, and that for a visible one."""
        if self._roles[name].kind is RoleKind.ONES:
            return np.array([0, 1], dtype)
        if elements.is_float(dtype.name):  # It is added to the scores.
            return saturating_cast(np.array([np.finfo(np.float32).min, 0], np.float32), dtype.name)
        return np.array([1, 0], dtype)

    @cached_property
    def _made_once(self) -> dict[str, str]:
        """Finds the keys and values of an encoder's output, which a merged decoder returns in its first step.

        Nothing in the graph ties them to the inputs that take them back, but they are named as the cache's pairs are.
        """
        if not self.rules.cache_switches:
            return {}
        past, present = next(iter(self._decoder.cache_pairs.items()))
        common = len(os.path.commonprefix([past[::-1], present[::-1]]))  # noqa: RUF071 (these are not paths)
        before, after = past[: len(past) - common], present[: len(present) - common]
        others = (name for name in self._roles if name.startswith(before) and name not in self._decoder.cache_pairs)
        renamed = {name: after + name.removeprefix(before) for name in others}
        return {name: output for name, output in renamed.items() if output in self._graph.outputs}

    @property
    def _own_outputs(self) -> list[str]:
        presents = {*self._decoder.cache_pairs.values(), *self._made_once.values()}
        return [name for name in self._graph.outputs if name not in presents]
