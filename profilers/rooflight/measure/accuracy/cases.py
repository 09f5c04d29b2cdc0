"""Writes the inputs on which models are compared: samples or draws, and variations of one of them."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
from msgspec.structs import replace

from rooflight.backends.context import ExecutionContext
from rooflight.errors import RooflightError
from rooflight.execution.worker.values import load_values, save_values
from rooflight.measure.accuracy.prompts import can_cut, cut_prompt, prompt_length
from rooflight.measure.accuracy.tasks import Case, Step, Values
from rooflight.measure.accuracy.variations import Variations, shapes_of
from rooflight.models.inputs.dataflow import DataFlow
from rooflight.models.inputs.decoder import find_decoder
from rooflight.models.inputs.files import read_inputs
from rooflight.models.inputs.folders import Entries, split_samples
from rooflight.models.inputs.plan import InputPlan, plan_inputs
from rooflight.models.inputs.roles import RoleKind, infer_roles
from rooflight.models.prepared import PreparedModel

DRAWS = 4  # of guessed inputs, for the search and again for the check
CALIBRATION_DRAWS = 8
MAX_DRAWN_VALUES = 32_000_000  # Large inputs get as few as two draws, which hold enough values anyway.
MAX_SAMPLES = 16  # for the search and again for the check
GUESSED_PROMPT_TOKENS = 32
DECODE_STEPS = 4


class Cases:
    """Splits a model's inputs into those that a search may see and those that are held out for the check."""

    def __init__(self, original: PreparedModel, context: ExecutionContext) -> None:
        self._original, self._context = original, context
        flow = DataFlow(original.model.graph)
        self._roles = infer_roles(flow)
        self._decoder = find_decoder(flow, self._roles)
        self._cache_pairs = original.plan.cache_pairs
        self._variations = Variations(flow, self._roles, original.plan)
        self._search_entries, self._held_out_entries = split_samples(context.spec.inputs)
        has_several_samples = self._search_entries != self._held_out_entries
        self._are_drawn = not has_several_samples and not self.are_real
        self.are_held_out = has_several_samples or self._are_drawn

    @cached_property
    def for_search(self) -> list[Case]:
        return [self._case(*sample) for sample in self._samples(self._search_entries, DRAWS, DRAWS)]

    @cached_property
    def for_calibration(self) -> list[Path]:
        """Returns files of inputs that are not held out. A decoder's are prompts."""
        return [self._step(feeds).feeds for _, feeds in self._samples(self._search_entries, DRAWS, CALIBRATION_DRAWS)]

    @cached_property
    def held_out(self) -> list[Case]:
        return [self._case(*sample) for sample in self._samples(self._held_out_entries, 0, DRAWS)]

    @cached_property
    def everything(self) -> list[Case]:
        """Returns every sample, however many there are, for a check that follows no search."""
        entries = sorted({*self._search_entries, *self._held_out_entries})
        return [self._case(*sample) for each in entries for sample in self._samples([each], 0, DRAWS)]

    @cached_property
    def timed(self) -> Case:
        """Returns the sample that is timed, as one inference."""
        return Case("the timed sample", (Step(self._original.feeds),), self._judged_outputs)

    @cached_property
    def variations(self) -> dict[Case, Literal["size", "padding"]]:
        """Returns a held-out sample at other sizes, and with its mask padded in each way."""
        _, feeds = next(self._samples(self._held_out_entries, 0, 1))
        cases: dict[Case, Literal["size", "padding"]] = {}
        for variation in self._variations.at_other_sizes(feeds):
            cases[self._case(*variation)] = "size"
        for variation in self._variations.with_padding(feeds):
            cases[self._case(*variation)] = "padding"
        return cases

    @cached_property
    def guessed_inputs(self) -> list[str]:
        """Returns the inputs that carry data, unlike a mask or a cache, and that the user did not give."""
        return [name for name in self._data_inputs if name not in self._given_inputs]

    @property
    def are_real(self) -> bool:
        """Tells whether the user gave data, and not only settings such as a speech model's scales."""
        return bool(self._given_inputs) and (not self._data_inputs or self.guessed_inputs != self._data_inputs)

    def has_guessed_cache(self, case: Case) -> bool:
        if not self._decoder or self._cache_pairs.keys() <= self._given_inputs or len(case.steps) > 1:
            return False
        is_from_prompt = case is self.timed and self._original.plan.has_given_values
        return not is_from_prompt and not prompt_length(self._decoder, load_values(case.steps[0].feeds))

    def has_timed_shapes(self, case: Case) -> bool:
        return all(shapes_of(load_values(step.feeds)) == self._timed_shapes for step in case.steps)

    @cached_property
    def _timed_shapes(self) -> dict[str, tuple[int, ...]]:
        return shapes_of(load_values(self._original.feeds))

    @cached_property
    def _given_inputs(self) -> set[str]:
        return set(read_inputs(self._held_out_entries[0], self._original.model.graph))

    @property
    def _data_inputs(self) -> list[str]:
        kinds = (RoleKind.DATA, RoleKind.EMBEDDING, RoleKind.INDICES)
        return [name for name, role in self._roles.items() if role.kind in kinds and name not in self._cache_pairs]

    @property
    def _judged_outputs(self) -> tuple[str, ...]:
        """Leaves a decoder's cache out, unless it has no other output. Decode steps show what the cache is worth."""
        outputs = tuple(self._original.model.graph.outputs)
        return tuple(name for name in outputs if name not in self._cache_pairs.values()) or outputs

    def _samples(self, entries: list[Entries], first_draw: int, draws: int) -> Iterator[tuple[str, Values]]:
        """Yields each sample's name and feeds. A decoder's are those of a prefill, if it can take one."""
        spec = self._context.spec
        if self._are_drawn:
            values = sum(math.prod(info.shape) for info in self._guessed_plan.infos)
            for draw in range(first_draw, first_draw + min(draws, max(2, MAX_DRAWN_VALUES // max(values, 1)))):
                yield f"draw {draw + 1}", self._guessed_plan.feeds(abs(spec.seed) + draw)
        elif not self.are_held_out and not self._decoder:
            yield "your sample", load_values(self._original.feeds)
        else:
            for sample in entries[:: math.ceil(len(entries) / MAX_SAMPLES)]:
                as_given = replace(spec, inputs=sample, dims={}, shapes={}, phase=None, tokens=None)
                feeds = next(plan_inputs(self._original.model, as_given)).feeds(spec.seed)
                yield Path(sample[0]).name if self.are_held_out else "your sample", feeds

    @cached_property
    def _guessed_plan(self) -> InputPlan:
        if self._decoder:
            prefill = replace(self._context.spec, dims={}, shapes={}, phase="prefill", tokens=GUESSED_PROMPT_TOKENS)
            with suppress(RooflightError):  # The model takes one token at a time.
                return next(plan_inputs(self._original.model, prefill))
        return self._original.plan

    def _case(self, name: str, feeds: Values) -> Case:
        """Makes a prompt into a prefill and a few decode steps on its last tokens, and anything else into one step."""
        decoder = self._decoder
        if not decoder or not can_cut(decoder, feeds, DECODE_STEPS):
            return Case(name, (self._step(feeds),), self._judged_outputs)
        tokens = prompt_length(decoder, feeds)
        ends = range(tokens - DECODE_STEPS, tokens + 1)
        steps = (
            self._step(cut_prompt(decoder, self._roles, feeds, start, end), start)
            for start, end in zip([0, *ends], ends, strict=False)
        )
        return Case(name, tuple(steps), self._judged_outputs, decoder.cache_pairs)

    def _step(self, feeds: Values, first_position: int = 0) -> Step:
        folder = self._context.new_folder()
        save_values(folder / "feeds.npz", feeds)
        unmasked = self._variations.unmasked(feeds)
        if unmasked is None or unmasked[:, first_position:].all():
            return Step(folder / "feeds.npz")
        np.save(folder / "unmasked.npy", unmasked[:, first_position:])
        return Step(folder / "feeds.npz", folder / "unmasked.npy", self._variations.outputs_by_position(feeds))
