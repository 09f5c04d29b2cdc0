"""Turns the phase and token count that the user asked for into axis sizes."""

from rooflight.errors import RooflightError
from rooflight.models.inputs.decoder import Axis, Decoder
from rooflight.models.inputs.sizes import AxisSizes, Size, combined_origin
from rooflight.records.diagnostics import diagnostic
from rooflight.records.run import Decoding
from rooflight.records.spec import RunSpec

_DEFAULT_TOKENS = 128
_FROM_TOKENS = diagnostic("size-from-tokens", "{--tokens}")
_FROM_PHASE = diagnostic("size-from-phase", "{--phase}")


def assign_decoder_sizes(decoder: Decoder, sizes: AxisSizes, spec: RunSpec, presets: dict[str, int]) -> Decoding:
    """Makes the tokens, the cache and the mask agree. By default, one token is decoded after 128."""

    def assumed(axis: Axis, value: int) -> Size:
        return Size(value, "preset" if presets.get(sizes.links.get(axis, "")) == value else "guessed")

    def implied(axis: Axis, value: int) -> Size:
        return Size(value, "given", _FROM_PHASE) if spec.phase else assumed(axis, value)

    new, cached = (next(filter(None, map(sizes.get, axes)), None) for axes in (decoder.new[:1], decoder.cached))
    total = next(filter(None, map(sizes.stated, decoder.total)), None)
    phase = spec.phase or ("prefill" if new and new.value > 1 else "decode")
    _check_tokens(spec, minimum=1 if phase == "prefill" else 0)
    if spec.tokens is not None:
        wanted = Size(spec.tokens, "given", _FROM_TOKENS)
        for axis in decoder.new[:1] if phase == "prefill" else decoder.cached:
            sizes.require(axis, wanted)
        new, cached = (wanted, cached) if phase == "prefill" else (new, wanted)
    if spec.phase == "decode":
        sizes.require(decoder.new[0], implied(decoder.new[0], 1))
    if phase == "decode":
        new = new or implied(decoder.new[0], 1)
        cached = cached or _remainder(total, new) or assumed(decoder.cached[0], _DEFAULT_TOKENS)
    else:
        cached = cached or (new and _remainder(total, new)) or implied(decoder.cached[0], 0)
        new = new or _remainder(total, cached) or assumed(decoder.new[0], _DEFAULT_TOKENS)
    if new.value < 1 or cached.value < 0:
        raise RooflightError(
            "invalid-token-counts",
            "These sizes leave {new} new tokens and {cached} cached ones. "
            "The mask must cover both, with at least one new token; {--phase} and {--tokens} set all three for you.",
            new=new.value,
            cached=cached.value,
        )
    # A mask that the model fixes, or that the user gave, may belong to a static cache, and then need not be the sum.
    both = Size(new.value + cached.value, combined_origin([new, cached]))
    if total and total.origin == "given" and sizes.links.get(decoder.total[0], "") != sizes.dim(decoder.new[0]):
        _check_mask(decoder, sizes, total, new.value, cached.value)
    for axes, size in ((decoder.new, new), (decoder.cached, cached), (decoder.total, both)):
        for axis in axes:
            sizes.set(axis, size)
    for axis, value in decoder.fixed.items():
        sizes.set(axis, sizes.stated(axis) or Size(value, "static"))
    # Real inputs may hold one token and a filled cache, whichever phase was asked for.
    is_one_step = new.value == 1 and cached.value > 0
    return Decoding("decode" if is_one_step else phase, new.value, cached.value)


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


def _remainder(total: Size | None, part: Size) -> Size | None:
    return Size(total.value - part.value, combined_origin([total, part]), total.source) if total else None
