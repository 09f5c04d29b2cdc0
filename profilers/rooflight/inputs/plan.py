"""Plans a model's inputs: the best guess first, then others to try if the runtime rejects it."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from msgspec.structs import replace

from rooflight import elements
from rooflight.errors import RooflightError, suggest
from rooflight.inputs import containers, phases
from rooflight.inputs.axes import declared_shape, meanings
from rooflight.inputs.containers import Value
from rooflight.inputs.decoder import Axis, find_decoder
from rooflight.inputs.files import read_inputs
from rooflight.inputs.fills import Context, fill_for, make
from rooflight.inputs.flow import Flow
from rooflight.inputs.guesses import GUESSES, Guess
from rooflight.inputs.roles import Kind, role_of
from rooflight.inputs.room import check_room
from rooflight.inputs.sizes import Origin, Size, Sizes
from rooflight.inputs.steering import steering_warnings
from rooflight.model.file import ModelFile
from rooflight.records.run import Decoding, InputInfo
from rooflight.records.spec import RunSpec

__all__ = ["InputPlan", "Value", "plan_inputs"]
Maker = Callable[[np.random.Generator], Value]


@dataclass(frozen=True)
class InputPlan:
    infos: tuple[InputInfo, ...]
    dims: dict[str, int]  # the size of every named dimension
    decoding: Decoding | None
    cache_pairs: dict[str, str]  # each past input's present output
    warnings: tuple[str, ...]
    has_given_values: bool
    makers: dict[str, Maker] = field(repr=False)
    memory_limit_gb: float | None = None

    def feeds(self, seed: int) -> dict[str, Value]:
        """Another seed gives other random values; shapes, masks, positions and given values stay."""
        sizes = {i.name: math.prod(i.shape) * max(8, elements.bits(i.dtype) or 64) // 8 for i in self.infos}
        if sizes:
            largest = max(sizes, key=sizes.__getitem__)
            check_room(sum(sizes.values()), f"The inputs, of which '{largest}' is the largest,", self.memory_limit_gb)
        generators = np.random.default_rng(abs(seed)).spawn(len(self.makers))
        return {name: maker(rng) for (name, maker), rng in zip(self.makers.items(), generators, strict=True)}


def plan_inputs(model: ModelFile, spec: RunSpec) -> Iterator[InputPlan]:
    planner = _Planner(model, spec)
    seen = set()
    for guess in GUESSES:
        plan = planner.plan(guess)
        if plan.infos not in seen:
            seen.add(plan.infos)
            yield plan


class _Planner:
    def __init__(self, model: ModelFile, spec: RunSpec) -> None:
        self.spec, self.presets, self.flow = spec, model.presets, Flow(model.graph)
        names = model.graph.inputs
        if unknown := next((name for name in spec.shapes if name not in names), None):
            raise RooflightError(f"The model has no input '{unknown}'. {suggest(unknown, names)}")
        if spec.tokens is not None and spec.tokens < (0 if spec.phase == "decode" else 1):
            raise RooflightError(f"--tokens {spec.tokens} leaves nothing to do. Give 1 or more.")
        self.types = {info.name: info.type for info in model.proto.graph.input if info.name in names}
        self.leaves = {name: containers.leaf(name, self.types[name]) for name in names}
        self.given = read_inputs(spec.inputs, model.graph)
        self.roles = {name: role_of(self.flow, name) for name in names}
        self.decoder = find_decoder(self.flow, self.roles)
        self.meanings = {name: meanings(self.flow, name, role) for name, role in self.roles.items()}
        self.warnings = steering_warnings(self.flow, [name for name in names if self._is_guessed(name)])

    def plan(self, guess: Guess) -> InputPlan:
        sizes, decoding = self._given_sizes(), None
        if self.decoder:
            decoding = phases.size_decoder(self.decoder, sizes, self.spec, "preset" if self.presets else "guessed")
        else:
            phases.size_sequences(
                [axis for axis in self._sequences(sizes) if axis[1] or len(sizes.declared[axis[0]]) == 1]
                if self.spec.tokens
                else [],
                sizes,
                self.spec,
            )
        self._guess_sizes(sizes, guess)
        found = {
            name: [size for i in range(len(shape)) if (size := sizes.get((name, i)))]
            for name, shape in sizes.declared.items()
        }
        shapes = {name: tuple(size.value for size in each) for name, each in found.items()}
        if self.decoder and decoding:
            tokens, axis = self.decoder.new[0]
            decoding = replace(decoding, batch=shapes[tokens][0] if axis else 1)
            context = Context(guess, decoding.cached_tokens + decoding.new_tokens, decoding.cached_tokens)
        else:
            context = Context(guess, self._main_length(shapes, guess), None)
        infos, makers = [], {}
        for name, shape in shapes.items():
            description, makers[name] = self._values(name, shape, context)
            origin = "given" if name in self.given else self._origin(name, found[name])
            infos.append(InputInfo(name, self.leaves[name][0], shape, origin, description))
        dims = {
            dim: size.value
            for axis in sizes.open_axes()
            if isinstance(dim := sizes.dim(axis), str) and (size := sizes.named.get(dim) or sizes.get(axis))
        }
        pairs = self.decoder.pairs if self.decoder else {}
        return InputPlan(
            tuple(infos), dims, decoding, pairs, self.warnings, bool(self.given), makers, self.spec.memory_limit_gb
        )

    def _is_guessed(self, name: str) -> bool:
        """A decoder's mask, positions and switch follow from its phase."""
        derived = self.decoder and self.roles[name].kind not in (Kind.DATA, Kind.INDICES, Kind.COUNT, Kind.CHOICE)
        return name not in self.given and not derived

    def _given_sizes(self) -> Sizes:
        sizes = Sizes({name: declared_shape(self.flow, name) for name in self.roles})
        for dim, value in self.spec.dims.items():
            sizes.give_dim(dim, value)
        stated = [
            (name, shape, f"--shape {name}={'x'.join(map(str, shape))}") for name, shape in self.spec.shapes.items()
        ]
        stated += [(name, given.shape, given.file) for name, given in self.given.items() if given.shape is not None]
        for name, shape, source in stated:
            if self.flow.graph.value(name).shape is None:
                sizes.declared[name], self.meanings[name] = (None,) * len(shape), ["sequence"] * len(shape)
            sizes.give_shape(name, tuple(shape), source)
        return sizes

    def _sequences(self, sizes: Sizes) -> list[Axis]:
        return [(name, index) for name, index in sizes.open_axes() if self.meanings[name][index] == "sequence"]

    def _guess_sizes(self, sizes: Sizes, guess: Guess) -> None:
        for dim, value in self.presets.items():
            sizes.named.setdefault(dim, Size(value, "preset"))

        def certainty(axis: Axis) -> tuple[bool, bool, bool, bool]:
            """Where axes share a name, the best-founded meaning decides for all."""
            meaning, flat = self.meanings[axis[0]][axis[1]], len(sizes.declared[axis[0]]) == 1
            return (
                sizes.is_sum(axis),
                not isinstance(meaning, int),
                flat,
                meaning in ("batch", "sequence") and (meaning == "batch" or False),
            )

        for axis in sorted(sizes.open_axes(), key=certainty):
            meaning = self.meanings[axis[0]][axis[1]]
            if not sizes.get(axis):
                sizes.set(axis, Size(meaning if isinstance(meaning, int) else getattr(guess, meaning), "guessed"))

    def _main_length(self, shapes: dict[str, tuple[int, ...]], guess: Guess) -> int:
        """That of the first sequence, which lengths refer to."""
        axes = [
            (
                isinstance(declared_shape(self.flow, name)[index], int) if self.flow.shape(name) else False,
                shapes[name][index],
            )
            for name, found in self.meanings.items()
            for index, meaning in enumerate(found)
            if meaning in ("sequence", "audio") and self.roles[name].kind in (Kind.DATA, Kind.INDICES)
        ]
        return min(axes, key=lambda axis: axis[0])[1] if axes else guess.sequence

    def _origin(self, name: str, found: list[Size]) -> Origin:
        """A batch of 1 beside a size that the user gave is hardly a guess."""
        origins = {size.origin for size in found}
        bold = any(size.origin == "guessed" and size.value > 1 for size in found)
        if name in self.spec.shapes or ("given" in origins and not bold):
            return "given"
        return "guessed" if "guessed" in origins else "preset"

    def _values(self, name: str, shape: tuple[int, ...], context: Context) -> tuple[str, Maker]:
        if given := self.given.get(name):
            return given.description, lambda _: given.content
        (dtype, around), role = self.leaves[name], self.roles[name]
        if around[:1] == ("optional",) and context.guess.cautious:
            return "an empty optional", lambda _: None
        fill = fill_for(role, dtype, shape, context)
        prefix = "".join(f"a {each} of items: " for each in around if each != "optional")
        tensor = partial(make, fill, dtype, shape)
        return prefix + fill.description, lambda rng: containers.wrap(
            self.types[name], partial(tensor, rng), role.candidates
        )
