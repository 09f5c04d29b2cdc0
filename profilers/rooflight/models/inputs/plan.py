"""Plans a model's inputs: the best guess first, then others to try if the runtime rejects it."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from rooflight.models.file import ModelFile
from rooflight.models.inputs import containers
from rooflight.models.inputs.containers import Value
from rooflight.models.inputs.decoder import find_decoder
from rooflight.models.inputs.fills import Context, fill_for, make
from rooflight.models.inputs.flow import Flow
from rooflight.models.inputs.guesses import GUESSES
from rooflight.models.inputs.needs import Need, needs_of
from rooflight.models.inputs.roles import Kind
from rooflight.models.inputs.room import check_room
from rooflight.models.inputs.sizes import Origin, Size
from rooflight.models.inputs.sizing import main_length, size_inputs
from rooflight.models.inputs.steering import steering_warnings
from rooflight.records import elements
from rooflight.records.run import Decoding, InputInfo
from rooflight.records.spec import RunSpec

__all__ = ["InputPlan", "Value", "plan_inputs"]
Maker = Callable[[np.random.Generator], Value]
_FREE = (
    Kind.DATA,
    Kind.EMBEDDING,
    Kind.INDICES,
    Kind.COUNT,
    Kind.CHOICE,
)  # a decoder's other inputs follow from its phase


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
    flow = Flow(model.graph)
    needs = needs_of(model.proto.graph, flow, spec)
    decoder = find_decoder(flow, {name: need.role for name, need in needs.items()})
    guessed = [name for name, need in needs.items() if not need.given and (not decoder or need.role.kind in _FREE)]
    warnings = steering_warnings(flow, guessed)
    pairs, has_given = decoder.pairs if decoder else {}, any(need.given for need in needs.values())
    seen = set()
    for guess in GUESSES:
        sizes, decoding = size_inputs(needs, decoder, spec, model.presets, guess)
        if decoding:
            context = Context(guess, decoding.cached_tokens + decoding.new_tokens, decoding.cached_tokens)
        else:
            context = Context(guess, main_length(needs, sizes) or guess.sequence, None)
        infos, makers = [], {}
        for name, need in needs.items():
            shape = tuple(size.value for size in sizes.of(name))
            description, makers[name] = _values(need, shape, context)
            origin = "given" if need.given or name in spec.shapes else _origin(sizes.of(name))
            infos.append(InputInfo(name, need.dtype, shape, origin, description))
        if (key := tuple(infos)) not in seen:
            seen.add(key)
            yield InputPlan(key, sizes.dims(), decoding, pairs, warnings, has_given, makers, spec.memory_limit_gb)


def _origin(sizes: list[Size]) -> Origin:
    """A batch of 1 beside a size that the user gave is hardly a guess."""
    origins = {size.origin for size in sizes}
    if "given" in origins and not any(size.origin == "guessed" and size.value > 1 for size in sizes):
        return "given"
    return "guessed" if "guessed" in origins else "preset"


def _values(need: Need, shape: tuple[int, ...], context: Context) -> tuple[str, Maker]:
    if given := need.given:
        return given.description, lambda _: given.content
    if need.containers[:1] == ("optional",) and context.guess.cautious:
        return "an empty optional", lambda _: None
    fill = fill_for(need.role, need.dtype, shape, context)
    within = "".join(f", in a {each}" for each in reversed(need.containers) if each != "optional")
    tensor = partial(make, fill, need.dtype, shape)
    return fill.description + within, lambda rng: containers.wrap(need.type, partial(tensor, rng), need.role.candidates)
