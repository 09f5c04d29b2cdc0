"""Turns --phase and --tokens into sizes."""

from rooflight.errors import RooflightError
from rooflight.models.inputs.decoder import Axis, Decoder
from rooflight.models.inputs.sizes import Origin, Size, Sizes
from rooflight.records.run import Decoding
from rooflight.records.spec import RunSpec

_TOKENS = 128


def size_decoder(decoder: Decoder, sizes: Sizes, spec: RunSpec, default: Origin) -> Decoding:
    """Makes the tokens, the cache and the mask agree. By default, one token is decoded after 128."""
    new, cached, total = (_known(sizes, axes) for axes in (decoder.new[:1], decoder.cached, decoder.total))
    phase = spec.phase or ("prefill" if new and new.value > 1 else "decode")
    _check_tokens(spec, least=int(phase == "prefill"))
    asked = " ".join(f"--{name} {value}" for name, value in (("phase", spec.phase), ("tokens", spec.tokens)) if value)
    if spec.tokens is not None:
        wanted = Size(spec.tokens, "given", asked)
        for axis in decoder.new[:1] if phase == "prefill" else decoder.cached:
            sizes.require(axis, wanted)
        new, cached = (wanted, cached) if phase == "prefill" else (new, wanted)
    implied = Size(0, "given" if asked else default, asked)
    if spec.phase == "decode":
        sizes.require(decoder.new[0], implied._replace(value=1))
    if phase == "decode":
        new = new or implied._replace(value=1)
        cached = cached or _rest(total, new) or Size(_TOKENS, default)
    else:
        cached = cached or (new and _rest(total, new)) or implied
        new = new or _rest(total, cached) or Size(_TOKENS, default)
    if new.value < 1 or cached.value < 0:
        raise RooflightError(
            f"These sizes leave {new.value} new tokens and {cached.value} cached ones. "
            "The mask must cover both, with at least one new token; --phase and --tokens set all three for you."
        )
    # A mask that the model fixes, or that the user gave, may be a static cache's and so need not be the sum.
    both = Size(new.value + cached.value, "given" if "given" in (new.origin, cached.origin) else default)
    if total and total.origin == "given" and sizes.dim(decoder.total[0]) != sizes.dim(decoder.new[0]):
        _check_mask(decoder, sizes, total, new.value, cached.value)
    for axes, size in ((decoder.new, new), (decoder.cached, cached), (decoder.total, both)):
        for axis in axes:
            sizes.set(axis, size)
    for axis, value in decoder.fixed.items():
        sizes.set(axis, Size(value, "preset"))
    tokens, position = decoder.new[0]
    batch = sizes.get((tokens, 0)) if position else None
    return Decoding(phase, new.value, cached.value, batch.value if batch else 1)


def size_sequences(axes: list[Axis], sizes: Sizes, spec: RunSpec) -> None:
    """A model with no cache can only take all of its tokens at once."""
    if spec.phase == "decode":
        raise RooflightError(
            "--phase decode needs a KV cache, and this model has no past inputs that it hands back as outputs. "
            "Leave --phase out, or export the model with its cache."
        )
    _check_tokens(spec, least=1)
    if spec.tokens is not None and not axes:
        raise RooflightError(
            "--tokens needs an open sequence dimension, and this model has none. Use --dim or --shape."
        )
    if spec.tokens is not None:
        for axis in axes:
            sizes.require(axis, Size(spec.tokens, "given", f"--tokens {spec.tokens}"))


def _check_tokens(spec: RunSpec, least: int) -> None:
    if spec.tokens is not None and spec.tokens < least:
        raise RooflightError(f"--tokens {spec.tokens} leaves nothing to do. Give {least} or more.")


def _check_mask(decoder: Decoder, sizes: Sizes, total: Size, new: int, cached: int) -> None:
    static = isinstance(sizes.dim(decoder.cached[0]), int)
    if total.value != new + cached and not static and total.value != cached:
        raise RooflightError(
            f"Input '{decoder.total[0][0]}' must cover {cached} cached and {new} new tokens, but {total.source} makes "
            f"it {total.value} long. Make it {new + cached}, or leave it out to have it worked out."
        )


def _known(sizes: Sizes, axes: tuple[Axis, ...]) -> Size | None:
    return next(filter(None, map(sizes.get, axes)), None)


def _rest(total: Size | None, part: Size) -> Size | None:
    return total._replace(value=total.value - part.value) if total else None
