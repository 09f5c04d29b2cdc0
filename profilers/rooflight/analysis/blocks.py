"""Patterns as blocks, each with its own time, bytes and verdict."""

from collections.abc import Sequence

from rooflight.analysis.built_in_rotary import estimated
from rooflight.analysis.costs.context import Context
from rooflight.analysis.groups import total
from rooflight.analysis.patterns.match import Form, Kind, Match
from rooflight.analysis.results import KernelResult, PatternResult

_TITLES: dict[Kind, str] = {
    "rotary_embedding": "Rotary embedding",
    "rms_norm": "RMS norm",
    "layer_norm": "Layer norm",
    "attention": "Attention",
    "kv_cache_copy": "KV-cache copy",
    "shape_arithmetic": "Shape arithmetic",
}
_SPELLED_ONE_WAY = ("kv_cache_copy", "shape_arithmetic")


def title(kind: Kind, form: Form) -> str:
    name = _TITLES.get(kind) or kind.replace("_", " ").capitalize()
    return name if kind in _SPELLED_ONE_WAY else f"{name} ({form.replace('_', ' ')})"


def blocks_of(
    matches: Sequence[Match],
    owners: Sequence[Match | None],
    results: Sequence[KernelResult],
    kernel_ms: float,
    context: Context,
) -> tuple[PatternResult, ...]:
    """One block for each kind and form, longest first."""
    alike: dict[tuple[Kind, Form], list[Match]] = {}
    for match in matches:
        alike.setdefault((match.kind, match.form), []).append(match)
    owned: dict[int, list[KernelResult]] = {id(match): [] for match in matches}
    for owner, result in zip(owners, results, strict=True):
        if owner and result.counted:
            owned[id(owner)].append(result)
    blocks = []
    for (kind, form), found in alike.items():
        members = sorted((result for match in found for result in owned[id(match)]), key=lambda result: result.index)
        name, estimate = title(kind, form), form == "inside_attention" and not members
        block = estimated(name, found, results, kernel_ms, context) if estimate else total(name, members, kernel_ms)
        fusable = form == "decomposed" and kind not in _SPELLED_ONE_WAY
        sizes = [_fused_bytes(match, owned[id(match)], context) for match in found if fusable]
        fused_bytes = sum(filter(None, sizes)) if sizes and None not in sizes else None
        blocks.append(PatternResult(kind, form, tuple(found), block, fused_bytes, estimate))
    return tuple(sorted(blocks, key=lambda block: -(block.total.time_ms or 0)))


def _fused_bytes(match: Match, members: Sequence[KernelResult], context: Context) -> int | None:
    """Its boundary, once. Where the runtime renamed those values, the boundary of its kernels stands in."""
    if len(members) == 1:  # the runtime fused it
        return members[0].bytes
    sizes = [context.tensor(name).nbytes for name in {*match.inputs, *match.outputs}]
    if not sizes or None in sizes:
        read = {tensor.name: tensor.nbytes for member in members for tensor in member.kernel.inputs if tensor}
        written = {tensor.name: tensor.nbytes for member in members for tensor in member.kernel.outputs if tensor}
        sizes = [nbytes for name, nbytes in (read | written).items() if (name in read) != (name in written)]
        sizes += [None] * ("" in read or "" in written)
    calls = max((member.kernel.calls for member in members if member.bytes), default=1)
    return round(sum(filter(None, sizes)) * calls) if sizes and None not in sizes else None
