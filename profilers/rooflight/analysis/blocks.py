"""Patterns as blocks. They are matched in the model's graph, and a kernel joins one through its source nodes."""

import statistics
from collections import Counter
from collections.abc import Sequence

from rooflight import elements
from rooflight.analysis.groups import total
from rooflight.analysis.results import Group, KernelResult, PatternResult, Verdict
from rooflight.analysis.verdict import Roofs, judged, rate
from rooflight.costs.context import Context
from rooflight.costs.families.attention import built_in_rotary
from rooflight.costs.families.rotary import ROTARY_STEPS
from rooflight.costs.rule import Call
from rooflight.costs.sources import PRODUCT_OPS, VIEW_OPS
from rooflight.patterns.match import Form, Kind, Match
from rooflight.records.kernel import Kernel

_TITLES: dict[Kind, str] = {
    "rotary_embedding": "Rotary embedding",
    "rms_norm": "RMS norm",
    "layer_norm": "Layer norm",
    "attention": "Attention",
    "kv_cache_copy": "KV-cache copy",
    "shape_arithmetic": "Shape arithmetic",
}
_SPELLED_ONE_WAY = ("kv_cache_copy", "shape_arithmetic")
_PASSENGERS = VIEW_OPS | {"Cast", "Transpose"}  # a runtime folds these into whatever is near


def title(kind: Kind, form: Form) -> str:
    name = _TITLES.get(kind) or kind.replace("_", " ").capitalize()
    return name if kind in _SPELLED_ONE_WAY else f"{name} ({form.replace('_', ' ')})"


def owners_of(kernels: Sequence[Kernel], matches: Sequence[Match], context: Context) -> list[Match | None]:
    """The match that each kernel belongs to. A kernel's time is never split between two."""
    by_node = {node: match for match in matches if match.form != "inside_attention" for node in match.nodes}
    built_in = {node: match for match in matches if match.form == "inside_attention" for node in match.nodes}
    owners = []
    for kernel in kernels:
        # OpenVINO takes the rotary embedding out of an attention node, and runs it as a layer of its own.
        rotary = (built_in[name] for name in kernel.source_nodes if name in built_in) if kernel.op == "RoPE" else ()
        owners.append(next(iter(rotary), None) or _owner(kernel, by_node, context))
    return _with_added(kernels, owners)


def _owner(kernel: Kernel, by_node: dict[str, Match], context: Context) -> Match | None:
    """The match that has most of the kernel's work: its matrix products if it has any, or else half its nodes."""
    if len(kernel.source_nodes) < 2:
        return by_node.get(kernel.source_nodes[0]) if kernel.source_nodes else None
    sources = context.sources(kernel)
    data = [node for node in sources if node.name not in by_node or by_node[node.name].kind != "shape_arithmetic"]
    work = [node for node in data if node.op not in _PASSENGERS] or data or sources
    products = [node for node in work if node.op in PRODUCT_OPS]
    by_products = bool(products) and kernel.timing != "partition"
    voters = [by_node[node.name] for node in (products if by_products else work) if node.name in by_node]
    if not voters:
        return None
    winner, votes = Counter(map(id, voters)).most_common(1)[0]
    return next(match for match in voters if id(match) == winner) if by_products or 2 * votes >= len(work) else None


def _with_added(kernels: Sequence[Kernel], owners: list[Match | None]) -> list[Match | None]:
    """A cast or a reorder that the runtime put between two members of a match is part of its price."""
    writers: dict[str, Match] = {}
    readers: dict[str, Match] = {}
    for kernel, owner in zip(kernels, owners, strict=True):
        if owner:
            writers.update((tensor.name, owner) for tensor in kernel.outputs if tensor and tensor.name)
            readers.update((tensor.name, owner) for tensor in kernel.inputs if tensor and tensor.name)

    def around(kernel: Kernel) -> Match | None:
        before = next((writers.get(tensor.name) for tensor in kernel.inputs if tensor), None)
        after = next((readers.get(tensor.name) for tensor in kernel.outputs if tensor), None)
        return before if before is after else None

    return [owner or (around(kernel) if kernel.added else None) for kernel, owner in zip(kernels, owners, strict=True)]


def blocks_of(
    matches: Sequence[Match],
    owners: Sequence[Match | None],
    results: Sequence[KernelResult],
    kernel_ms: float,
    context: Context,
    roofs: Roofs,
) -> tuple[PatternResult, ...]:
    """One block for each kind and form, longest first."""
    alike: dict[tuple[Kind, Form], list[Match]] = {}
    for match in matches:
        alike.setdefault((match.kind, match.form), []).append(match)
    members: dict[tuple[Kind, Form], list[KernelResult]] = {key: [] for key in alike}
    for owner, result in zip(owners, results, strict=True):
        if owner and result.counted:
            members[owner.kind, owner.form].append(result)
    blocks = []
    for (kind, form), found in alike.items():
        name, estimate = title(kind, form), form == "inside_attention" and not members[kind, form]
        if estimate:
            block = _built_in_rotary(name, found, results, kernel_ms, context, roofs)
        else:
            block = total(name, members[kind, form], kernel_ms)
        fused_bytes = _fused_bytes(found, context) if form == "decomposed" and kind not in _SPELLED_ONE_WAY else None
        blocks.append(PatternResult(kind, form, tuple(found), block, fused_bytes, estimate))
    return tuple(sorted(blocks, key=lambda block: -(block.total.time_ms or 0)))


def _fused_bytes(matches: Sequence[Match], context: Context) -> int | None:
    sizes = [context.tensor(name).nbytes for match in matches for name in {*match.inputs, *match.outputs}]
    return sum(filter(None, sizes)) if sizes and None not in sizes else None


def _built_in_rotary(
    name: str,
    matches: Sequence[Match],
    results: Sequence[KernelResult],
    kernel_ms: float,
    context: Context,
    roofs: Roofs,
) -> Group:
    """It has no kernel of its own: its time is that of attention replayed with it, less that without."""
    nodes = {node for match in matches for node in match.nodes}
    extra_ms = {
        node: statistics.median(on - off for on, off in zip(probe.with_ms, probe.without_ms, strict=False))
        for probe in (context.run.rotary_probes if context.run else ())
        if probe.with_ms and probe.without_ms
        for node in probe.nodes
    }
    time_ms = max(0.0, sum(extra_ms[node] for node in nodes)) if nodes <= extra_ms.keys() else None
    hosts = [
        result
        for result in results
        if result.kernel.op == "GroupQueryAttention" and result.bytes and nodes.intersection(result.kernel.source_nodes)
    ]
    share = time_ms / kernel_ms if time_ms is not None and kernel_ms else None
    if not hosts or len(hosts) != len(nodes):
        return Group(name, (), time_ms, share, None, None, None, None, Verdict())
    traffic, flops = [], 0
    for host in hosts:
        rotated, table = built_in_rotary(Call(host.kernel, context))
        query = host.kernel.inputs[0] if host.kernel.inputs else None
        bits = elements.bits(query.dtype if query else None) or 0
        traffic.append((host.levels[0], (2 * rotated + table) * bits // 8))
        flops += ROTARY_STEPS * rotated
    nbytes = sum(moved for _, moved in traffic)
    calls = len(hosts)
    times = roofs.least_times(
        [(at, moved // calls) for at, moved in traffic], flops // calls, host.compute_dtype, calls
    )
    return Group(
        name, (), time_ms, share, nbytes, flops, rate(nbytes, time_ms), rate(flops, time_ms), judged(times, time_ms)
    )
