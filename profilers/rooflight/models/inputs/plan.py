"""Plans a model's inputs: the best guess first, then others to try if the runtime rejects it."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from rooflight.models.file import ModelFile
from rooflight.models.inputs import containers
from rooflight.models.inputs.assign_sizes import assign_sizes, guess_all_sizes, main_sequence_length
from rooflight.models.inputs.batches import Meanings
from rooflight.models.inputs.broadcasts import find_broadcasts
from rooflight.models.inputs.containers import Value
from rooflight.models.inputs.data_dependence import data_dependence_warnings
from rooflight.models.inputs.dataflow import DataFlow
from rooflight.models.inputs.decoder import find_decoder
from rooflight.models.inputs.generators import SequenceContext, choose_generator, generate_tensor
from rooflight.models.inputs.guesses import GUESSES
from rooflight.models.inputs.memory_check import check_fits_in_memory
from rooflight.models.inputs.requirements import InputRequirements, find_requirements
from rooflight.models.inputs.roles import RoleKind
from rooflight.models.inputs.sizes import shape_origin
from rooflight.records import elements
from rooflight.records.diagnostics import Diagnostic, diagnostic
from rooflight.records.run import Decoding, InputInfo
from rooflight.records.spec import RunSpec

__all__ = ["InputPlan", "Value", "plan_inputs"]
ValueFactory = Callable[[np.random.Generator], Value]
# A decoder's other inputs follow from its phase, so their values are not guesses.
_PHASE_INDEPENDENT_ROLES = (
    RoleKind.DATA,
    RoleKind.EMBEDDING,
    RoleKind.INDICES,
    RoleKind.COUNT,
    RoleKind.CHOICE,
)


@dataclass(frozen=True)
class InputPlan:
    """Describes one choice of shapes and values for a model's inputs. No array is allocated until `feeds`."""

    infos: tuple[InputInfo, ...]
    dims: dict[str, int]  # the size of every named dimension
    meanings: Meanings
    decoding: Decoding | None
    cache_pairs: dict[str, str]  # from each past input to its present output
    warnings: tuple[Diagnostic, ...]
    has_given_values: bool
    factories: dict[str, ValueFactory] = field(repr=False)
    memory_limit_gb: float | None = None

    def feeds(self, seed: int) -> dict[str, Value]:
        """Generates the inputs. The seed changes random values only, not shapes, masks, positions or given values."""
        sizes = {i.name: math.prod(i.shape) * max(8, elements.bits(i.dtype) or 64) // 8 for i in self.infos}
        if sizes:
            largest = max(sizes, key=sizes.__getitem__)
            subject = diagnostic("all-inputs", "The inputs, of which '{input}' is the largest,", input=largest)
            check_fits_in_memory(sum(sizes.values()), subject, self.memory_limit_gb)
        rngs = np.random.default_rng(abs(seed)).spawn(len(self.factories))
        return {name: factory(rng) for (name, factory), rng in zip(self.factories.items(), rngs, strict=True)}


def plan_inputs(model: ModelFile, spec: RunSpec) -> Iterator[InputPlan]:
    """Yields each distinct plan, best first. All of them respect the sizes and values that the user gave."""
    flow = DataFlow(model.graph)
    requirements = find_requirements(model.proto.graph, flow, spec)
    decoder = find_decoder(flow, {name: required.role for name, required in requirements.items()})
    guessed = [
        name
        for name, required in requirements.items()
        if not required.given and (not decoder or required.role.kind in _PHASE_INDEPENDENT_ROLES)
    ]
    broadcasts = find_broadcasts(model, requirements, guess_all_sizes(requirements, GUESSES[0]))
    for name in broadcasts.certain:
        requirements[name] = replace(requirements[name], meanings=["batch", *requirements[name].meanings[1:]])
    meanings = {name: required.meanings for name, required in requirements.items()}
    value_warnings = data_dependence_warnings(flow, guessed)
    pairs = decoder.cache_pairs if decoder else {}
    has_given = any(required.given for required in requirements.values())
    seen = set()
    for guess in GUESSES:
        sizes, decoding = assign_sizes(requirements, decoder, spec, model.presets, guess)
        if decoding:
            context = SequenceContext(guess, decoding.cached_tokens + decoding.new_tokens, decoding.cached_tokens)
        else:
            context = SequenceContext(guess, main_sequence_length(requirements, sizes) or guess.sequence, None)
        infos, factories = [], {}
        for name, required in requirements.items():
            shape = tuple(size.value for size in sizes.of(name))
            description, factories[name] = _value_factory(required, shape, context)
            origin = "given" if required.given or name in spec.shapes else shape_origin(sizes.of(name))
            infos.append(InputInfo(name, required.dtype, shape, origin, description))
        if (key := tuple(infos)) not in seen:
            seen.add(key)
            warnings = value_warnings + _batch_warnings(infos, broadcasts.possible - broadcasts.certain)
            yield InputPlan(
                key, sizes.dims(), meanings, decoding, pairs, warnings, has_given, factories, spec.memory_limit_gb
            )


def _batch_warnings(infos: list[InputInfo], suspects: set[str]) -> tuple[Diagnostic, ...]:
    template = (
        "The first axis of '{input}' was guessed to be {size}. If the model broadcasts it against the batch, "
        "this run does {size} times the work. Set it with {--shape}."
    )
    return tuple(
        diagnostic("guess-may-multiply-batch", template, input=info.name, size=info.shape[0])
        for info in infos
        if info.name in suspects and info.origin == "guessed" and info.shape[0] > 1
    )


def _value_factory(
    required: InputRequirements, shape: tuple[int, ...], context: SequenceContext
) -> tuple[str, ValueFactory]:
    if given := required.given:
        return given.description, lambda _: given.content
    if required.containers[:1] == ("optional",) and context.guess.safe_values:
        return "an empty optional", lambda _: None
    generator = choose_generator(required.role, required.dtype, shape, context)
    container_note = "".join(f", in a {each}" for each in reversed(required.containers) if each != "optional")
    tensor = partial(generate_tensor, generator, required.dtype, shape)
    return generator.description + container_note, lambda rng: containers.wrap(
        required.type, partial(tensor, rng), required.role.candidates
    )
