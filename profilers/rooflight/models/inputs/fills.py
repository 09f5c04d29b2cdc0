"""The values that suit each role."""

from collections.abc import Callable
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike, NDArray

from rooflight.models.inputs.guesses import Guess
from rooflight.models.inputs.roles import Kind, Role
from rooflight.records import elements

_COUNT = 16
_SMALL_INTEGERS = 10
_WORDS = ("the", "quick", "brown", "fox", "jumps", "over", "a", "lazy", "dog")


class Fill(NamedTuple):
    description: str
    draw: Callable[[np.random.Generator], ArrayLike]  # anything that broadcasts to the input's shape


class Context(NamedTuple):
    """What keeps masks, positions and lengths consistent with each other."""

    guess: Guess
    length: int  # of the main sequence, with its cached part
    cached: int | None  # None if the model is no decoder


def numpy_type(dtype: str) -> np.dtype[Any]:
    return np.dtype(object if dtype == "string" else getattr(ml_dtypes, dtype, dtype))


def make(fill: Fill, dtype: str, shape: tuple[int, ...], rng: np.random.Generator) -> NDArray[Any]:
    drawn = np.asarray(fill.draw(rng))
    whole = drawn if drawn.shape == shape else np.broadcast_to(drawn, shape).copy()
    return whole.astype(numpy_type(dtype), copy=False)


def fill_for(role: Role, dtype: str, shape: tuple[int, ...], context: Context) -> Fill:
    cached = context.cached or 0
    match role.kind:
        case Kind.ONES:
            return _all(1, "all ones")
        case Kind.ZEROS:
            return _all(0, "all zeros")
        case Kind.LENGTH:
            return _all(context.length, f"{context.length}, the sequence's length")
        case Kind.LAST:
            return _all(context.length - 1, f"{context.length - 1}, the last position")
        case Kind.CACHED:
            return _all(cached, f"{cached}, the number of cached tokens")
        case Kind.COUNT:
            return _all(_COUNT, f"{_COUNT}, a count")
        case Kind.NEW_SHAPE:
            return Fill("ones, then -1", lambda _: np.where(np.arange(shape[-1])[::-1], 1, -1) if shape else -1)
        case Kind.SWITCH:  # a merged decoder's says whether to use the cache
            on = context.guess.choice % 2 == 0 if context.cached is None else cached > 0
            return _all(on, str(on).lower())
        case Kind.POSITIONS:
            return _positions(cached, shape[-1] if shape else 1, role.limit, scalar=not shape)
        case Kind.CHOICE:
            return _choice(role.candidates or _WORDS, dtype, shape, context.guess)
        case Kind.POSITIVE:
            return Fill("random, from 0.5 to 1.5", lambda rng: rng.random(shape, np.float32) + 0.5)
        case Kind.EMBEDDING:
            scale = max(1, shape[-1]) ** -0.5
            return Fill("random, of about unit length", lambda rng: rng.standard_normal(shape, np.float32) * scale)
        case Kind.INDICES if role.limit and not context.guess.cautious:
            limit = min(role.limit, _bounds(dtype)[1] + 1)
            return Fill(f"random indices under {limit}", lambda rng: rng.integers(limit, size=shape))
        case Kind.INDICES:
            return _all(0, "all zeros, which any table has a row for")
    return _random(dtype, shape, context.guess)


def _bounds(dtype: str) -> tuple[int, int]:
    count = 1 << (elements.bits(dtype) or 0)
    return (0, count - 1) if dtype.startswith("u") else (-count // 2, count // 2 - 1)


def _all(number: float, description: str) -> Fill:
    return Fill(description, lambda _: number)


def _positions(first: int, count: int, limit: int | None, scalar: bool) -> Fill:
    last = first + count - 1
    description = f"positions {first} to {last}" if count > 1 else f"position {first}"
    if limit and last >= limit:
        description += f", wrapped round at the table's {limit} rows"
    return Fill(description, lambda _: (first if scalar else np.arange(first, last + 1)) % (limit or last + 2))


def _choice(candidates: tuple[float | str, ...], dtype: str, shape: tuple[int, ...], guess: Guess) -> Fill:
    fitting = [each for each in candidates if isinstance(each, str) == (dtype == "string")]
    if dtype == "string":
        words = np.array(fitting or _WORDS, object)
        return Fill("random words", lambda rng: words[rng.integers(len(words), size=shape)])
    if not fitting:
        return _random(dtype, shape, guess)
    chosen = float(fitting[guess.choice % len(fitting)])
    return _all(chosen, f"{chosen:g}, from the constants that the model compares it with")


def _random(dtype: str, shape: tuple[int, ...], guess: Guess) -> Fill:
    if dtype == "float8_e8m0fnu":  # it holds only powers of two
        return _all(1, "all ones")
    if elements.is_float(dtype) or dtype.startswith("complex"):
        return Fill("random, standard normal", lambda rng: rng.standard_normal(shape, np.float32))
    if guess.cautious:
        return _all(0, "all zeros")
    # Narrow integers are pixels or quantised values. Wide ones may be divisors, so they skip zero.
    low, high = _bounds(dtype) if (elements.bits(dtype) or 0) <= 8 else (1, _SMALL_INTEGERS)
    return Fill(f"random, from {low} to {high}", lambda rng: rng.integers(low, high + 1, shape, np.int16))
