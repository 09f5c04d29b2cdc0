"""Each kind of pattern's total time and bytes, and its verdict."""

from collections.abc import Sequence

from rooflight.analysis.built_in_rotary import estimate_rotary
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
_NEVER_FUSED = ("kv_cache_copy", "shape_arithmetic")

_FORMS: dict[Form, str] = {"fused": "fused", "decomposed": "unfused", "inside_attention": "inside attention"}
_MIN_UNFUSED_KERNELS = 2.5  # a match, on average; OpenVINO runs even a fused layer norm as two


def pattern_name(kind: Kind) -> str:
    return _TITLES.get(kind) or kind.replace("_", " ").capitalize()


def _label(kind: Kind, form: Form, runs_fused: bool) -> str:
    """Names a pattern by what ran, which need not be what the model has."""
    if kind in _NEVER_FUSED:
        return pattern_name(kind)
    return f"{pattern_name(kind)} ({'fused by the runtime' if form == 'decomposed' and runs_fused else _FORMS[form]})"


def pattern_totals(
    matches: Sequence[Match],
    owners: Sequence[Match | None],
    results: Sequence[KernelResult],
    kernel_ms: float,
    context: Context,
) -> tuple[PatternResult, ...]:
    """Gives one result for each kind and form, slowest first."""
    alike: dict[tuple[Kind, Form], list[Match]] = {}
    for match in matches:
        alike.setdefault((match.kind, match.form), []).append(match)
    owned: dict[int, list[KernelResult]] = {id(match): [] for match in matches}
    for owner, result in zip(owners, results, strict=True):
        if owner and result.counted:
            owned[id(owner)].append(result)
    totals = []
    for (kind, form), found in alike.items():
        members = sorted((result for match in found for result in owned[id(match)]), key=lambda result: result.index)
        moving = [member for member in members if member.bytes != 0 and not member.kernel.added]
        runs_fused = form != "decomposed" or (
            kind not in _NEVER_FUSED and 0 < len(moving) < _MIN_UNFUSED_KERNELS * len(found)
        )
        name, estimate = _label(kind, form, runs_fused), form == "inside_attention" and not members
        group = (
            estimate_rotary(name, found, results, kernel_ms, context) if estimate else total(name, members, kernel_ms)
        )
        fusable = form == "decomposed" and kind not in _NEVER_FUSED
        sizes = [_fused_bytes(match, owned[id(match)], context) for match in found if fusable]
        fused_bytes = sum(filter(None, sizes)) if sizes and None not in sizes else None
        totals.append(PatternResult(kind, form, tuple(found), group, fused_bytes, estimate, runs_fused))
    return tuple(sorted(totals, key=lambda group: -(group.total.time_ms or 0)))


def _fused_bytes(match: Match, members: Sequence[KernelResult], context: Context) -> int | None:
    """Counts the bytes that cross its boundary, once.

    Where the runtime renamed those values, the boundary of its kernels stands in.
    """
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
