"""Varies one sample in the ways that break a rewrite most often: other sizes, and a padded mask."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rooflight.execution.worker.values import Value
from rooflight.measure.accuracy.tasks import Values
from rooflight.models.inputs.dataflow import DataFlow
from rooflight.models.inputs.plan import InputPlan
from rooflight.models.inputs.roles import Role, RoleKind

_ADDITIVE_PADDING = -10_000
_IMAGE_STRIDE = 32  # A detector's feature pyramid takes only multiples of it.


class Variations:
    def __init__(self, flow: DataFlow, roles: dict[str, Role], plan: InputPlan) -> None:
        self._flow, self._roles, self._plan = flow, roles, plan

    def at_other_sizes(self, feeds: Values) -> Iterator[tuple[str, Values]]:
        for name, batch, scale in (("smaller inputs", 1, 0.5), ("larger inputs", 1, 1.5), ("a larger batch", 2, 1)):
            resized = self._resize(feeds, batch, scale)
            if shapes_of(resized) != shapes_of(feeds):
                yield name, resized

    def with_padding(self, feeds: Values) -> Iterator[tuple[str, Values]]:
        """Masks a quarter of the positions, and no others, so that no row of a padded sample is left empty."""
        mask = self._find_mask(feeds)
        length = shapes_of(feeds)[mask][1] if mask else 0
        width = max(1, length // 4)
        if not mask or length < 3:
            return
        starts = {"on the right": length - width}
        if not self._is_only_counted(mask):
            starts = {"on the left": 0, "in the middle": width} | starts
        for place, start in starts.items():
            moved = self._make_room(feeds, mask, start, width)
            yield f"a mask padded {place}", self._pad(moved, mask, np.s_[:, start : start + width])
        batch = self._resize(feeds, 2, 1)
        if shapes_of(batch)[mask][0] > 1:
            yield "a batch in which one row is padded", self._pad(batch, mask, np.s_[-1, -width:])

    def unmasked(self, feeds: Values) -> NDArray[np.bool_] | None:
        """Returns, by batch and position, which tokens are not padding. Returns None if there is no mask."""
        mask = self._find_mask(feeds)
        if mask is None:
            return None
        is_zero = np.asarray(np.asarray(feeds[mask]) == 0)
        return ~is_zero if self._roles[mask].kind is RoleKind.ONES else is_zero

    def outputs_by_position(self, feeds: Values) -> tuple[str, ...]:
        """Leaves out the outputs whose second axis only happens to be as long as the mask, such as an embedding."""
        graph, mask = self._flow.graph, self._find_mask(feeds)
        if mask is None or self._has_fixed_length(mask):
            return tuple(graph.outputs)
        return tuple(name for name in graph.outputs if not self._has_fixed_length(name))

    def _has_fixed_length(self, name: str) -> bool:
        return any(isinstance(size, int) for size in self._flow.shape(name)[1:2])

    def _is_only_counted(self, name: str) -> bool:
        """Tells whether the model reads only a mask's sum, and so takes padding on the right alone."""
        return all(
            node.op in ("ReduceSum", "Shape") or (node.op == "Cast" and self._is_only_counted(node.outputs[0]))
            for node in self._flow.graph.consumers.get(name, ())
        )

    def _find_mask(self, feeds: Values) -> str | None:
        masks = (name for name, role in self._roles.items() if role.kind in (RoleKind.ONES, RoleKind.ZEROS))
        shapes = shapes_of(feeds)
        return next((name for name in masks if len(shapes.get(name, ())) == 2), None)

    def _make_room(self, feeds: Values, mask: str, start: int, width: int) -> Values:
        """Moves the tokens from `start` on to the right, as a tokenizer would, so that a text keeps its first token."""
        shapes, moved = shapes_of(feeds), dict(feeds)
        for name, shape in shapes.items():
            if self._roles[name].kind is RoleKind.INDICES and shape == shapes[mask]:
                tokens = np.asarray(feeds[name])
                moved[name] = np.insert(tokens[:, :-width], [start] * width, 0, axis=1)
        return moved

    def _pad(self, feeds: Values, mask: str, where: Any) -> Values:
        given = np.asarray(feeds[mask])
        if self._roles[mask].kind is RoleKind.ONES:
            token, padding = 1, 0
        else:
            token, padding = 0, _ADDITIVE_PADDING if given.dtype.kind == "f" else 1
        padded = np.full_like(given, token)
        padded[where] = padding
        return feeds | {mask: padded}

    def _resize(self, feeds: Values, batch: int, scale: float) -> Values:
        return {name: self._resize_input(name, value, batch, scale) for name, value in feeds.items()}

    def _resize_input(self, name: str, value: Value, batch: int, scale: float) -> Value:
        """Crops or repeats an input along its dynamic axes."""
        shape, role = self._flow.shape(name), self._roles[name]
        if not isinstance(value, np.ndarray) or len(shape) != value.ndim:
            return value
        for axis, meaning in enumerate(self._plan.meanings[name]):
            size, is_head_axis = value.shape[axis], name in self._plan.cache_pairs and axis > 0
            if isinstance(shape[axis], int) or not isinstance(meaning, str) or is_head_axis or not size:
                continue
            if meaning != "batch":
                new_size = max(1, int(size * scale))
                if meaning == "image" and size % _IMAGE_STRIDE == 0:
                    new_size += -new_size % _IMAGE_STRIDE
                value = np.take(value, range(new_size), axis, mode="wrap")
            elif batch > 1:
                # The further rows differ from the first, or a model that mixes its rows up would go unnoticed.
                differs = role.kind in (RoleKind.DATA, RoleKind.INDICES) and axis < value.ndim - 1
                value = np.concatenate([np.roll(value, copy * differs, -1) for copy in range(batch)], axis)
        if role.kind is RoleKind.LENGTH:
            return np.asarray(value * scale).astype(value.dtype)
        return value


def shapes_of(feeds: Values) -> dict[str, tuple[int, ...]]:
    return {name: value.shape for name, value in feeds.items() if isinstance(value, np.ndarray)}
