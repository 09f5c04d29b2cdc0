"""Gives every axis of every input a size: the user's sizes first, then a sample's presets, then a guess."""

from collections.abc import Mapping

from msgspec.structs import replace

from rooflight.models.dim_names import formula_of, is_generated
from rooflight.models.inputs import phases
from rooflight.models.inputs.decoder import Axis, Decoder
from rooflight.models.inputs.guesses import Guess
from rooflight.models.inputs.requirements import InputRequirements
from rooflight.models.inputs.roles import RoleKind
from rooflight.models.inputs.sizes import AxisSizes, Size
from rooflight.records.diagnostics import diagnostic
from rooflight.records.run import Decoding
from rooflight.records.spec import RunSpec

Requirements = Mapping[str, InputRequirements]
AxisKind = tuple[str | int, int]  # a meaning, and the position counted from the last axis, which is 0 for any batch


def assign_sizes(
    requirements: Requirements, decoder: Decoder | None, spec: RunSpec, presets: dict[str, int], guess: Guess
) -> tuple[AxisSizes, Decoding | None]:
    sizes, decoding = _sizes_from_user(requirements, spec), None
    if decoder:
        decoding = phases.assign_decoder_sizes(decoder, sizes, spec, presets)
    else:
        axes = [(name, index) for name, index in sizes.dynamic_axes if requirements[name].meanings[index] == "sequence"]
        phases.assign_sequence_lengths(
            [axis for axis in axes if len(requirements[axis[0]].shape) > 1] or axes, sizes, spec
        )
    sizes.solve_formulas()
    for dim, value in presets.items():
        sizes.named.setdefault(dim, Size(value, "preset"))
    _guess_the_rest(requirements, sizes, guess)
    if decoder and decoding and decoder.new[0][1] > 0:
        decoding = replace(decoding, batch=sizes.of(decoder.new[0][0])[0].value)
    return sizes, decoding


def guess_all_sizes(requirements: Requirements, guess: Guess) -> AxisSizes:
    """Returns the sizes that a guess gives where the user gives none."""
    sizes = AxisSizes({name: required.shape for name, required in requirements.items()})
    _guess_the_rest(requirements, sizes, guess)
    return sizes


def main_sequence_length(requirements: Requirements, sizes: AxisSizes) -> int | None:
    """Returns the length that a length input refers to: that of the first sequence axis, preferably a dynamic one."""
    lengths = [
        (isinstance(dim, int), size.value)
        for name, required in requirements.items()
        for dim, meaning, size in zip(required.shape, required.meanings, sizes.of(name), strict=True)
        if meaning in ("sequence", "audio") and required.role.kind in (RoleKind.DATA, RoleKind.INDICES)
    ]
    return min(lengths, key=lambda length: length[0])[1] if lengths else None


def _sizes_from_user(requirements: Requirements, spec: RunSpec) -> AxisSizes:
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


def _guess_the_rest(requirements: Requirements, sizes: AxisSizes, guess: Guess) -> None:
    """A batch, or an axis whose name says nothing, copies an axis of its kind that has a size, if there is one."""
    known: dict[AxisKind, int] = {}
    for name, required in requirements.items():
        for index in range(len(required.shape)):
            if (size := sizes.get((name, index))) and size.origin in guess.copies and size.value:
                known.setdefault(_kind((name, index), required), size.value)
    for axis in sorted(sizes.dynamic_axes, key=lambda axis: _guess_order(axis, requirements[axis[0]])):
        if sizes.get(axis):
            continue
        required = requirements[axis[0]]
        meaning = required.meanings[axis[1]]
        if isinstance(meaning, int):
            sizes.guess(axis, meaning)
        elif meaning == "batch" or axis not in sizes.links or is_generated(sizes.dim(axis)):
            sizes.guess(axis, known.get(_kind(axis, required), getattr(guess, meaning)))
        else:
            sizes.guess(axis, getattr(guess, meaning))


def _kind(axis: Axis, required: InputRequirements) -> AxisKind:
    meaning = required.meanings[axis[1]]
    if meaning == "batch" and "batch" not in required.meanings[axis[1] + 1 :]:  # A recurrent state has two: see `axes`.
        return meaning, 0
    return meaning, axis[1] - len(required.shape)


def _guess_order(axis: Axis, required: InputRequirements) -> tuple[bool, ...]:
    """Sorts the most certain meanings first, as the first axis sets the size for its name, and formulas last."""
    meaning, is_formula = required.meanings[axis[1]], formula_of(required.shape[axis[1]]) is not None
    return is_formula, not isinstance(meaning, int), len(required.shape) == 1, meaning == "batch"
