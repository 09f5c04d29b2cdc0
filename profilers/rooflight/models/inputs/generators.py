"""Generates values that suit each input's role."""

from collections.abc import Callable
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike, NDArray

from rooflight.models.inputs.guesses import Guess
from rooflight.models.inputs.roles import Role, RoleKind
from rooflight.records import elements

_DEFAULT_COUNT = 16
_MAX_RANDOM_INTEGER = 10
_WORDS = ("the", "quick", "brown", "fox", "jumps", "over", "a", "lazy", "dog")


class ValueGenerator(NamedTuple):
    description: str
    draw: Callable[[np.random.Generator], ArrayLike]  # returns anything that broadcasts to the input's shape


class SequenceContext(NamedTuple):
    """Holds the lengths that keep masks, positions and length inputs consistent with each other."""

    guess: Guess
    length: int  # of the main sequence, with its cached part
    cached: int | None  # None if the model is not a decoder


def numpy_type(dtype: str) -> np.dtype[Any]:
    return np.dtype(object if dtype == "string" else getattr(ml_dtypes, dtype, dtype))


def generate_tensor(
    generator: ValueGenerator, dtype: str, shape: tuple[int, ...], rng: np.random.Generator
) -> NDArray[Any]:
    drawn = np.asarray(generator.draw(rng))
    full = drawn if drawn.shape == shape else np.broadcast_to(drawn, shape).copy()
    return full.astype(numpy_type(dtype), copy=False)


def choose_generator(role: Role, dtype: str, shape: tuple[int, ...], context: SequenceContext) -> ValueGenerator:
    cached = context.cached or 0
    match role.kind:
        case RoleKind.ONES:
            return _constant(1, "all ones")
        case RoleKind.ZEROS:
            return _constant(0, "all zeros")
        case RoleKind.LENGTH:
            return _constant(context.length, f"{context.length}, the sequence's length")
        case RoleKind.LAST_POSITION:
            return _constant(context.length - 1, f"{context.length - 1}, the last position")
        case RoleKind.CACHED_LENGTH:
            return _constant(cached, f"{cached}, the number of cached tokens")
        case RoleKind.COUNT:
            return _constant(_DEFAULT_COUNT, f"{_DEFAULT_COUNT}, a count")
        case RoleKind.NEW_SHAPE:
            return ValueGenerator(
                "ones, then -1", lambda _: np.where(np.arange(shape[-1])[::-1], 1, -1) if shape else -1
            )
        case RoleKind.SWITCH:  # in a merged decoder, it says whether to use the cache
            on = context.guess.choice % 2 == 0 if context.cached is None else cached > 0
            return _constant(on, str(on).lower())
        case RoleKind.POSITIONS:
            return _positions(cached, shape[-1] if shape else 1, role.limit, scalar=not shape)
        case RoleKind.CHOICE:
            return _choice(role.candidates or _WORDS, dtype, shape, context.guess)
        case RoleKind.POSITIVE:
            return ValueGenerator("random, from 0.5 to 1.5", lambda rng: rng.random(shape, np.float32) + 0.5)
        case RoleKind.EMBEDDING:
            scale = max(1, shape[-1]) ** -0.5
            return ValueGenerator(
                "random, of about unit length", lambda rng: rng.standard_normal(shape, np.float32) * scale
            )
        case RoleKind.INDICES if role.limit and not context.guess.safe_values:
            limit = min(role.limit, _integer_range(dtype)[1] + 1)
            return ValueGenerator(f"random indices under {limit}", lambda rng: rng.integers(limit, size=shape))
        case RoleKind.INDICES:
            return _constant(0, "all zeros, a valid index in any table")
    return _random(dtype, shape, context.guess)


def _integer_range(dtype: str) -> tuple[int, int]:
    count = 1 << (elements.bits(dtype) or 0)
    return (0, count - 1) if dtype.startswith("u") else (-count // 2, count // 2 - 1)


def _constant(number: float, description: str) -> ValueGenerator:
    return ValueGenerator(description, lambda _: number)


def _positions(first: int, count: int, limit: int | None, scalar: bool) -> ValueGenerator:
    last = first + count - 1
    description = f"positions {first} to {last}" if count > 1 else f"position {first}"
    if limit and last >= limit:
        description += f", wrapped around at the table's {limit} rows"
    return ValueGenerator(
        description, lambda _: (first if scalar else np.arange(first, last + 1)) % (limit or last + 2)
    )


def _choice(candidates: tuple[float | str, ...], dtype: str, shape: tuple[int, ...], guess: Guess) -> ValueGenerator:
    usable = [each for each in candidates if isinstance(each, str) == (dtype == "string")]
    if dtype == "string":
        words = np.array(usable or _WORDS, object)
        return ValueGenerator("random words", lambda rng: words[rng.integers(len(words), size=shape)])
    if not usable:
        return _random(dtype, shape, guess)
    chosen = float(usable[guess.choice % len(usable)])
    return _constant(chosen, f"{chosen:g}, from the constants that the model compares it with")


def _random(dtype: str, shape: tuple[int, ...], guess: Guess) -> ValueGenerator:
    if dtype == "float8_e8m0fnu":  # it holds only powers of two
        return _constant(1, "all ones")
    if elements.is_float(dtype) or dtype.startswith("complex"):
        return ValueGenerator("random, standard normal", lambda rng: rng.standard_normal(shape, np.float32))
    if guess.safe_values:
        return _constant(0, "all zeros")
    # Integers of up to 8 bits are pixels or quantized values. Larger ones may be divisors, so they are never zero.
    low, high = _integer_range(dtype) if (elements.bits(dtype) or 0) <= 8 else (1, _MAX_RANDOM_INTEGER)
    return ValueGenerator(f"random, from {low} to {high}", lambda rng: rng.integers(low, high + 1, shape, np.int16))
