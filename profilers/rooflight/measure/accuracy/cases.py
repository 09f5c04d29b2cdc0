"""Writes the inputs on which models are compared: samples or draws, other sizes, and padded masks."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any, Literal

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from rooflight.backends.context import ExecutionContext
from rooflight.errors import RooflightError
from rooflight.execution.worker.values import Value, load_values, save_values
from rooflight.measure.accuracy.tasks import Case, Step, Values
from rooflight.models.inputs.dataflow import DataFlow
from rooflight.models.inputs.decoder import find_decoder
from rooflight.models.inputs.folders import split_samples
from rooflight.models.inputs.plan import plan_inputs
from rooflight.models.inputs.roles import RoleKind, infer_roles
from rooflight.models.prepared import PreparedModel

DRAWS = 4  # of guessed inputs, for the search and again for the check
MAX_SAMPLES = 16  # for the search and again for the check
DECODE_STEPS = 4
_ADDITIVE_PADDING = -10_000


class Cases:
    """Splits a model's inputs into those that a search may see and those that are held out for the check."""

    def __init__(self, original: PreparedModel, context: ExecutionContext) -> None:
        self._original, self._context = original, context
        self._flow = DataFlow(original.model.graph)
        self._roles = infer_roles(self._flow)
        self._decoder = find_decoder(self._flow, self._roles)
        self._search_entries, self._held_out_entries = split_samples(context.spec.inputs)
        self.are_held_out = not context.spec.inputs or self._search_entries != self._held_out_entries

    @cached_property
    def for_search(self) -> list[Case]:
        return [self._case(name, feeds) for name, feeds in self._samples(self._search_entries, DRAWS)]

    @cached_property
    def held_out(self) -> list[Case]:
        return [self._case(name, feeds) for name, feeds in self._samples(self._held_out_entries, 0)]

    @cached_property
    def timed(self) -> Case:
        """Returns the sample that is timed, as one inference."""
        return Case("the timed sample", (Step(self._original.feeds),), tuple(self._original.model.graph.outputs))

    @cached_property
    def variations(self) -> dict[Case, Literal["size", "padding"]]:
        """Returns a held-out sample at other sizes, and with its mask padded in each way."""
        _, feeds = next(self._samples(self._held_out_entries, 0))
        cases: dict[Case, Literal["size", "padding"]] = {}
        for name, batch, scale in (("smaller inputs", 1, 0.5), ("larger inputs", 1, 1.5), ("a larger batch", 2, 1)):
            resized = {each: self._resize(each, value, batch, scale) for each, value in feeds.items()}
            if _shapes(resized) != _shapes(feeds):
                cases[self._case(name, resized)] = "size"
        if mask := self._find_mask(feeds):
            for place, quarter in (("on the left", 0), ("in the middle", 1), ("on the right", 3)):
                padded = np.array(feeds[mask])
                if width := padded.shape[1] // 4:
                    start = padded.shape[1] - width if quarter == 3 else quarter * width
                    padded[:, start : start + width] = self._padding_value(mask, padded)
                    cases[self._case(f"a mask padded {place}", feeds | {mask: padded})] = "padding"
        return cases

    def has_timed_shapes(self, case: Case) -> bool:
        timed = _shapes(load_values(self._original.feeds))
        return all(_shapes(load_values(step.feeds)) == timed for step in case.steps)

    def _samples(self, entries: list[tuple[str, ...]], first_draw: int) -> Iterator[tuple[str, Values]]:
        """Yields each sample's name and feeds. A decoder's are those of a prefill, if it can take one."""
        spec, model = self._context.spec, self._original.model
        if not spec.inputs:
            plan = self._original.plan
            if self._decoder:
                with suppress(RooflightError):  # The model takes one token at a time.
                    plan = next(plan_inputs(model, replace(spec, dims={}, shapes={}, phase="prefill", tokens=32)))
            for draw in range(first_draw, first_draw + DRAWS):
                yield f"draw {draw + 1}", plan.feeds(abs(spec.seed) + draw)
        elif not self.are_held_out and not self._decoder:
            yield "your sample", load_values(self._original.feeds)
        else:
            for sample in entries[:: -(-len(entries) // MAX_SAMPLES)]:
                plan = next(
                    plan_inputs(model, replace(spec, inputs=sample, dims={}, shapes={}, phase=None, tokens=None))
                )
                yield sample[0].replace("\\", "/").rpartition("/")[2], plan.feeds(spec.seed)

    def _case(self, name: str, feeds: Values) -> Case:
        """Makes a prompt into a prefill and a few decode steps on its last tokens, and anything else into one step."""
        outputs, decoder = tuple(self._original.model.graph.outputs), self._decoder
        if not decoder or _length(feeds, decoder.cached[0]) or _length(feeds, decoder.new[0]) <= DECODE_STEPS:
            return Case(name, (self._step(feeds),), outputs)
        tokens = _length(feeds, decoder.new[0])
        ends = list(range(tokens - DECODE_STEPS, tokens + 1))
        steps = []
        for start, end in zip([0, *ends], ends, strict=False):
            part = dict(feeds)
            for axes, first in ((decoder.new, start), (decoder.total, 0)):
                for each, axis in axes:
                    part[each] = np.take(np.asarray(part[each]), range(first, end), axis)
            numbers = {RoleKind.LENGTH: end, RoleKind.LAST_POSITION: end - 1, RoleKind.CACHED_LENGTH: start}
            numbers[RoleKind.SWITCH] = start > 0
            for each, role in self._roles.items():
                if role.kind in numbers:
                    part[each] = np.full_like(np.asarray(part[each]), numbers[role.kind])
            steps.append(self._step(part, start))
        judged = tuple(each for each in outputs if each not in decoder.cache_pairs.values())
        return Case(name, tuple(steps), judged, decoder.cache_pairs)

    def _step(self, feeds: Values, first_position: int = 0) -> Step:
        folder = self._context.new_folder()
        save_values(folder / "feeds.npz", feeds)
        if mask := self._find_mask(feeds):
            values = np.asarray(feeds[mask])[:, first_position:]
            unmasked = values != 0 if self._roles[mask].kind is RoleKind.ONES else values == 0
            if not unmasked.all():
                np.save(folder / "unmasked.npy", unmasked)
                return Step(folder / "feeds.npz", folder / "unmasked.npy")
        return Step(folder / "feeds.npz")

    def _find_mask(self, feeds: Values) -> str | None:
        masks = (name for name, role in self._roles.items() if role.kind in (RoleKind.ONES, RoleKind.ZEROS))
        return next((name for name in masks if len(_shapes(feeds).get(name, ())) == 2), None)

    def _padding_value(self, mask: str, values: NDArray[Any]) -> int:
        if self._roles[mask].kind is RoleKind.ONES:
            return 0
        return _ADDITIVE_PADDING if values.dtype.kind == "f" else 1

    def _resize(self, name: str, value: Value, batch: int, scale: float) -> Value:
        """Crops or repeats an input along its dynamic axes."""
        shape, role = self._flow.shape(name), self._roles[name]
        if not isinstance(value, np.ndarray) or len(shape) != value.ndim:
            return value
        for axis, meaning in enumerate(self._original.plan.meanings[name]):
            is_head_axis = self._decoder is not None and name in self._decoder.cache_pairs and axis > 0
            if isinstance(shape[axis], str | None) and isinstance(meaning, str) and not is_head_axis:
                size = value.shape[axis]
                new_size = size * batch if meaning == "batch" else max(1, int(size * scale))
                value = np.take(value, range(new_size), axis, mode="wrap") if size else value
        if role.kind is RoleKind.LENGTH:
            return np.asarray(value * scale).astype(value.dtype)
        return value


def _length(feeds: Values, axis: tuple[str, int]) -> int:
    return int(np.asarray(feeds[axis[0]]).shape[axis[1]])


def _shapes(feeds: Values) -> dict[str, tuple[int, ...]]:
    return {name: value.shape for name, value in feeds.items() if isinstance(value, np.ndarray)}
