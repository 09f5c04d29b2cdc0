"""A large tensor that is broadcast from small ones, written out, and at once reduced again."""

from collections.abc import Iterator

from rooflight import units
from rooflight.analysis.advice.finding import Finding, finding, kernels_take, moved_bytes, time_ms, timed_kernels
from rooflight.analysis.results import Analysis, KernelResult
from rooflight.records.kernel import Tensor
from rooflight.records.ops import PRODUCT_OPS

_MIN_GROWTH = 4  # of the intermediate, over all that enters and leaves the chain
_MAX_CHAIN = 16


def find(analysis: Analysis) -> Iterator[Finding]:
    makers = {
        t.name: r for r in analysis.kernels for t in r.kernel.outputs if t and t.name and r.kernel.op not in PRODUCT_OPS
    }
    members: dict[int, KernelResult] = {}
    largest: Tensor | None = None
    needed_bytes = 0.0
    for reduction in timed_kernels(analysis):
        intermediate = reduction.kernel.inputs[0] if reduction.kernel.inputs else None
        if not reduction.kernel.op.startswith(("Reduce", "ArgM")) or not intermediate or not intermediate.nbytes:
            continue
        chain, boundary_bytes = _chain_behind(reduction, intermediate, makers)
        if len(chain) > 1 and intermediate.nbytes >= _MIN_GROWTH * boundary_bytes:
            members |= {result.index: result for result in chain}
            needed_bytes += boundary_bytes * reduction.kernel.calls
            if not largest or intermediate.nbytes > (largest.nbytes or 0):
                largest = intermediate
    if not largest:
        return
    chains = list(members.values())
    text = (
        f"{kernels_take(analysis, chains)} to broadcast small tensors into a large one "
        f"({'×'.join(map(str, largest.shape or ()))}, {units.size(largest.nbytes)}) and reduce it at once. That moves "
        f"{units.size(moved_bytes(chains))} for {units.size(needed_bytes)} of inputs and results. A sum of products is "
        "a MatMul or an Einsum, and a squared distance is |a|² + |b|² − 2a·b; neither writes the large tensor."
    )
    gain_ms = max(0, time_ms(chains) - sum(result.verdict.limits.compute_ms or 0 for result in chains))
    yield finding(analysis, "reduced-intermediate", "Avoid the large intermediate", text, gain_ms, chains)


def _chain_behind(
    reduction: KernelResult, intermediate: Tensor, makers: dict[str, KernelResult]
) -> tuple[list[KernelResult], int]:
    """Gives the reduction and the kernels that make tensors of the intermediate's size, and the bytes at its ends."""
    chain, seen = [reduction], set()
    boundary_bytes = sum(tensor.nbytes or 0 for tensor in reduction.kernel.outputs if tensor)
    for result in chain:  # it grows as we go
        for tensor in result.kernel.inputs:
            if not tensor or (tensor.name, tensor.shape) in seen:
                continue
            seen.add((tensor.name, tensor.shape))
            maker = makers.get(tensor.name) if tensor.size == intermediate.size else None
            if maker and maker.index < result.index and len(chain) < _MAX_CHAIN:
                chain.append(maker)
            else:
                boundary_bytes += tensor.nbytes or 0
    return chain, boundary_bytes
