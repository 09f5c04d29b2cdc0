"""Which match of a pattern each kernel belongs to. Matches are of the model's nodes, so source nodes decide."""

from collections import Counter
from collections.abc import Sequence

from rooflight.analysis.costs.context import Context
from rooflight.analysis.patterns.match import Match
from rooflight.records.kernel import Kernel
from rooflight.records.ops import FOLDABLE_OPS, PRODUCT_OPS


def pattern_of_each(kernels: Sequence[Kernel], matches: Sequence[Match], context: Context) -> list[Match | None]:
    """Gives the match that each kernel belongs to. A kernel's time is never split between two."""
    by_node = {node: match for match in matches if match.form != "inside_attention" for node in match.nodes}
    built_in = {node: match for match in matches if match.form == "inside_attention" for node in match.nodes}
    owners = []
    for kernel in kernels:
        # OpenVINO takes the rotary embedding out of an attention node, and runs it as a layer of its own.
        rotary = (built_in[name] for name in kernel.source_nodes if name in built_in) if kernel.op == "RoPE" else ()
        owners.append(next(iter(rotary), None) or _owner(kernel, by_node, context))
    return _with_added(kernels, owners)


def _owner(kernel: Kernel, by_node: dict[str, Match], context: Context) -> Match | None:
    """Gives the match with most of the kernel's work: its matrix products, a fused op, or else half its nodes."""
    if len(kernel.source_nodes) < 2:
        return by_node.get(kernel.source_nodes[0]) if kernel.source_nodes else None
    sources = context.sources(kernel)
    data = [node for node in sources if node.name not in by_node or by_node[node.name].kind != "shape_arithmetic"]
    work = [node for node in data if node.op not in FOLDABLE_OPS] or data or sources
    products = [node for node in work if node.op in PRODUCT_OPS]
    by_products = bool(products) and kernel.timing != "partition"
    voters = [by_node[node.name] for node in (products if by_products else work) if node.name in by_node]
    if not voters:
        return None
    fused = [match for match in voters if match.form == "fused"]
    if len(fused) == 1 and kernel.timing != "partition":  # such as a LayerNormalization with the Adds before it
        return fused[0]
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
