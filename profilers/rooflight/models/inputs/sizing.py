"""Gives every axis of every input a size: the user's word first, then a sample's presets, then a guess."""

from rooflight.models.inputs import phases
from rooflight.models.inputs.decoder import Axis, Decoder
from rooflight.models.inputs.guesses import Guess
from rooflight.models.inputs.needs import Need
from rooflight.models.inputs.roles import Kind
from rooflight.models.inputs.sizes import Size, Sizes
from rooflight.records.run import Decoding
from rooflight.records.spec import RunSpec


def size_inputs(
    needs: dict[str, Need], decoder: Decoder | None, spec: RunSpec, presets: dict[str, int], guess: Guess
) -> tuple[Sizes, Decoding | None]:
    sizes, decoding = _given(needs, spec), None
    if decoder:
        decoding = phases.size_decoder(decoder, sizes, spec, "preset" if presets else "guessed")
    else:
        axes = [(name, index) for name, index in sizes.open_axes() if needs[name].meanings[index] == "sequence"]
        phases.size_sequences([axis for axis in axes if len(needs[axis[0]].shape) > 1] or axes, sizes, spec)
    for dim, value in presets.items():
        sizes.named.setdefault(dim, Size(value, "preset"))
    for name, index in sorted(sizes.open_axes(), key=lambda axis: _doubt(axis, needs[axis[0]], sizes)):
        meaning = needs[name].meanings[index]
        if not sizes.get((name, index)):
            sizes.set((name, index), Size(meaning if isinstance(meaning, int) else getattr(guess, meaning), "guessed"))
    return sizes, decoding


def main_length(needs: dict[str, Need], sizes: Sizes) -> int | None:
    """That of the first sequence, which is what an input of lengths refers to. An open axis goes before a fixed one."""
    lengths = [
        (isinstance(dim, int), size.value)
        for name, need in needs.items()
        for dim, meaning, size in zip(need.shape, need.meanings, sizes.of(name), strict=True)
        if meaning in ("sequence", "audio") and need.role.kind in (Kind.DATA, Kind.INDICES)
    ]
    return min(lengths, key=lambda length: length[0])[1] if lengths else None


def _given(needs: dict[str, Need], spec: RunSpec) -> Sizes:
    sizes = Sizes({name: need.shape for name, need in needs.items()})
    for dim, value in spec.dims.items():
        sizes.give_dim(dim, value)
    for name, shape in spec.shapes.items():
        sizes.give_shape(name, tuple(shape), f"--shape {name}={'x'.join(map(str, shape))}")
    for name, need in needs.items():
        if need.given and need.given.shape is not None:
            sizes.give_shape(name, need.given.shape, need.given.file)
    return sizes


def _doubt(axis: Axis, need: Need, sizes: Sizes) -> tuple[bool, ...]:
    """Where axes share a name, the best-founded meaning decides for all. A sum waits for its terms."""
    meaning = need.meanings[axis[1]]
    return sizes.is_sum(axis), not isinstance(meaning, int), len(need.shape) == 1, meaning == "batch"
