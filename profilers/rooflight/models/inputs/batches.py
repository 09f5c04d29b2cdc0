"""Decides which axes are the batch, from all of a model's inputs together."""

import re
from collections.abc import Mapping

from rooflight.models.inputs.axes import AxisMeaning
from rooflight.models.inputs.decoder import Axis
from rooflight.models.inputs.sizes import linking_names
from rooflight.records.graph import Dim

Meanings = dict[str, list[AxisMeaning]]  # for each input, one for each axis
_BATCH_NAME = re.compile(r".*batch.*|b|bs|bsz|n")


def with_shared_batches(shapes: Mapping[str, tuple[Dim, ...]], meanings: Meanings) -> Meanings:
    """Makes a dimension that is the batch in one input the batch in all, as a streaming model's state needs.

    Leading an input is not proof: a table of positions [L, 64] leads with the sequence of the tokens [N, L]. So a
    dimension that shares an input with a likelier batch takes its meaning from there.
    """
    axes_by_name: dict[str, list[Axis]] = {}
    for axis, dim in linking_names(shapes).items():
        axes_by_name.setdefault(dim, []).append(axis)
    candidates = [
        dim
        for dim, axes in axes_by_name.items()
        if any(meanings[name][index] == "batch" and len(shapes[name]) > 1 for name, index in axes)
    ]
    shared = {name: list(each) for name, each in meanings.items()}
    batched: set[str] = set()
    for dim in sorted(candidates, key=lambda dim: (not _is_named_batch(dim), dim.lower() == "n")):
        axes = axes_by_name[dim]
        others = [meanings[name][index] for name, index in axes if meanings[name][index] != "batch"]
        if any(isinstance(meaning, int) for meaning in others):
            continue
        inputs = [name for name, _ in axes]
        is_batch = len(set(inputs)) == len(inputs) and batched.isdisjoint(inputs)
        is_batch = is_batch and (_is_named_batch(dim) or not _follows_fixed_batch(axes[0], shapes))
        if is_batch:
            batched.update(inputs)
        for name, index in axes:
            if is_batch:
                shared[name][index] = "batch"
            elif others and meanings[name][index] == "batch":
                shared[name][index] = others[0]
    return shared


def _is_named_batch(dim: str) -> bool:
    return _BATCH_NAME.fullmatch(dim.lower()) is not None


def _follows_fixed_batch(axis: Axis, shapes: Mapping[str, tuple[Dim, ...]]) -> bool:
    """Tells whether the axis is in the model's first input, and that has a fixed batch of one."""
    return axis[0] == next(iter(shapes)) and shapes[axis[0]][0] == 1
