"""Gives every axis of every input a size: the user's sizes first, then a sample's presets, then a guess."""

from rooflight.models.inputs import phases
from rooflight.models.inputs.decoder import Axis, Decoder
from rooflight.models.inputs.guesses import Guess
from rooflight.models.inputs.requirements import InputRequirements
from rooflight.models.inputs.roles import RoleKind
from rooflight.models.inputs.sizes import AxisSizes, Size
from rooflight.records.diagnostics import diagnostic
from rooflight.records.run import Decoding
from rooflight.records.spec import RunSpec


def assign_sizes(
    requirements: dict[str, InputRequirements],
    decoder: Decoder | None,
    spec: RunSpec,
    presets: dict[str, int],
    guess: Guess,
) -> tuple[AxisSizes, Decoding | None]:
    sizes, decoding = _sizes_from_user(requirements, spec), None
    if decoder:
        decoding = phases.assign_decoder_sizes(decoder, sizes, spec, "preset" if presets else "guessed")
    else:
        axes = [
            (name, index) for name, index in sizes.dynamic_axes() if requirements[name].meanings[index] == "sequence"
        ]
        phases.assign_sequence_lengths(
            [axis for axis in axes if len(requirements[axis[0]].shape) > 1] or axes, sizes, spec
        )
    for dim, value in presets.items():
        sizes.named.setdefault(dim, Size(value, "preset"))
    for name, index in sorted(sizes.dynamic_axes(), key=lambda axis: _guess_order(axis, requirements[axis[0]], sizes)):
        meaning = requirements[name].meanings[index]
        if not sizes.get((name, index)):
            sizes.set((name, index), Size(meaning if isinstance(meaning, int) else getattr(guess, meaning), "guessed"))
    return sizes, decoding


def main_sequence_length(requirements: dict[str, InputRequirements], sizes: AxisSizes) -> int | None:
    """Returns the length that a length input refers to: that of the first sequence axis, preferably a dynamic one."""
    lengths = [
        (isinstance(dim, int), size.value)
        for name, required in requirements.items()
        for dim, meaning, size in zip(required.shape, required.meanings, sizes.of(name), strict=True)
        if meaning in ("sequence", "audio") and required.role.kind in (RoleKind.DATA, RoleKind.INDICES)
    ]
    return min(lengths, key=lambda length: length[0])[1] if lengths else None


def _sizes_from_user(requirements: dict[str, InputRequirements], spec: RunSpec) -> AxisSizes:
    sizes = AxisSizes({name: required.shape for name, required in requirements.items()})
    for dim, value in spec.dims.items():
        sizes.require_dim(dim, value)
    for name, shape in spec.shapes.items():
        sizes.require_shape(name, tuple(shape), diagnostic("size-from-shape", "{--shape} for '{input}'", input=name))
    for name, required in requirements.items():
        if required.given and required.given.shape is not None:
            sizes.require_shape(
                name, required.given.shape, diagnostic("input-file", "{file}", file=required.given.file)
            )
    return sizes


def _guess_order(axis: Axis, required: InputRequirements, sizes: AxisSizes) -> tuple[bool, ...]:
    """Sorts the most certain meanings first, as the first axis sets the size for its name, and sums last."""
    meaning = required.meanings[axis[1]]
    return sizes.is_sum(axis), not isinstance(meaning, int), len(required.shape) == 1, meaning == "batch"
