"""Turns the phase and token count that the user asked for into axis sizes."""

from rooflight.errors import RooflightError
from rooflight.models.inputs.decoder import Axis, Decoder
from rooflight.models.inputs.sizes import AxisSizes, Origin, Size
from rooflight.records.diagnostics import diagnostic
from rooflight.records.run import Decoding
from rooflight.records.spec import RunSpec

_DEFAULT_TOKENS = 128
_FROM_TOKENS = diagnostic("size-from-tokens", "{--tokens}")
_FROM_PHASE = diagnostic("size-from-phase", "{--phase}")


def assign_decoder_sizes(decoder: Decoder, sizes: AxisSizes, spec: RunSpec, default: Origin) -> Decoding:
    """Makes the tokens, the cache and the mask agree. By default, one token is decoded after 128."""
    new, cached, total = (_first_known_size(sizes, axes) for axes in (decoder.new[:1], decoder.cached, decoder.total))
    phase = spec.phase or ("prefill" if new and new.value > 1 else "decode")
    _check_tokens(spec, minimum=1 if phase == "prefill" else 0)
    if spec.tokens is not None:
        wanted = Size(spec.tokens, "given", _FROM_TOKENS)
        for axis in decoder.new[:1] if phase == "prefill" else decoder.cached:
            sizes.require(axis, wanted)
        new, cached = (wanted, cached) if phase == "prefill" else (new, wanted)
    implied = Size(0, "given" if spec.phase or spec.tokens else default, _FROM_PHASE if spec.phase else _FROM_TOKENS)
    if spec.phase == "decode":
        sizes.require(decoder.new[0], implied._replace(value=1))
    if phase == "decode":
        new = new or implied._replace(value=1)
        cached = cached or _remainder(total, new) or Size(_DEFAULT_TOKENS, default)
    else:
        cached = cached or (new and _remainder(total, new)) or implied
        new = new or _remainder(total, cached) or Size(_DEFAULT_TOKENS, default)
    if new.value < 1 or cached.value < 0:
        raise RooflightError(
            "invalid-token-counts",
            "These sizes leave {new} new tokens and {cached} cached ones. "
            "The mask must cover both, with at least one new token; {--phase} and {--tokens} set all three for you.",
            new=new.value,
            cached=cached.value,
        )
    # A mask that the model fixes, or that the user gave, may belong to a static cache, and then need not be the sum.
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


def assign_sequence_lengths(axes: list[Axis], sizes: AxisSizes, spec: RunSpec) -> None:
    """Applies the token count to a model with no KV cache, which can only take all of its tokens at once."""
    if spec.phase == "decode":
        raise RooflightError(
            "no-kv-cache",
            "The decode phase needs a KV cache, and this model has no past inputs that it returns as outputs. "
            "Leave {--phase} out, or export the model with its cache.",
        )
    _check_tokens(spec, minimum=1)
    if spec.tokens is not None and not axes:
        raise RooflightError(
            "no-sequence-dimension",
            "{--tokens} needs a dynamic sequence dimension, and this model has none. Use {--dim} or {--shape}.",
        )
    if spec.tokens is not None:
        for axis in axes:
            sizes.require(axis, Size(spec.tokens, "given", _FROM_TOKENS))


def _check_tokens(spec: RunSpec, minimum: int) -> None:
    if spec.tokens is not None and spec.tokens < minimum:
        raise RooflightError(
            "too-few-tokens",
            "{tokens} tokens leave nothing to do. Give {minimum} or more with {--tokens}.",
            tokens=spec.tokens,
            minimum=minimum,
        )


def _check_mask(decoder: Decoder, sizes: AxisSizes, total: Size, new: int, cached: int) -> None:
    static = isinstance(sizes.dim(decoder.cached[0]), int)
    if total.value != new + cached and not static and total.value != cached:
        raise RooflightError(
            "mask-length-mismatch",
            "Input '{input}' must cover {cached} cached and {new} new tokens, but {source} makes it {length} long. "
            "Make it {expected}, or leave it out to have it worked out.",
            input=decoder.total[0][0],
            cached=cached,
            new=new,
            source=total.source,
            length=total.value,
            expected=new + cached,
        )


def _first_known_size(sizes: AxisSizes, axes: tuple[Axis, ...]) -> Size | None:
    return next(filter(None, map(sizes.get, axes)), None)


def _remainder(total: Size | None, part: Size) -> Size | None:
    return total._replace(value=total.value - part.value) if total else None
