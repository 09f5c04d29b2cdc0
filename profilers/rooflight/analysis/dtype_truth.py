"""What a dtype really did, from the types that the kernels computed in."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator

from rooflight import units
from rooflight.analysis.costs.precision import conversion_step
from rooflight.analysis.results import Analysis, KernelResult
from rooflight.records.graph import Graph

_COMPUTES_IN = {"fp8-e5m2": "fp8", "int8-dynamic": "int8"}
_STORED_AS: dict[str | None, str] = {
    "float16": "fp16",
    "bfloat16": "bf16",
    "int8": "int8",
    "uint8": "int8",
    "int4": "int4",
    "uint4": "int4",
}
_MIN_ARITHMETIC_SHARE = 0.05  # of the arithmetic
_MIN_CONVERSION_SHARE = 0.005  # of the kernel time


def dtype_truth(analysis: Analysis) -> str | None:
    """Says in a sentence what the dtype really did. Gives None for a model that is in fp32 and computes in it."""
    run = analysis.run
    working = [r for r in analysis.kernels if r.counted and r.flops and conversion_step(r.kernel) is None]
    flops: Counter[str] = Counter()
    for result in working:
        flops[result.compute_dtype] += result.flops or 0
    if not flops:
        return None
    computed, most = flops.most_common(1)[0]
    requested = run.conversion.requested if run.conversion.requested != "as-is" else run.spec.dtype
    read_as = _mostly_narrow(_weights_read(working))
    given = _mostly_narrow(_weights_declared(run.graph))
    asked = requested if requested != "as-is" else read_as or given or "fp32"
    meant = _COMPUTES_IN.get(asked, asked)
    arithmetic = f"{units.percent(most / flops.total())} of the arithmetic runs in {computed}"
    steps = _conversions(analysis)
    if meant == "fp32":
        if computed in ("fp16", "bf16") and any(run.graph.value(name).dtype == "float32" for name in run.graph.outputs):
            return f"The model gives fp32, but on {run.provider.used} {arithmetic}{steps}."
        return f"{arithmetic.capitalize()}{steps}." if steps else None
    if computed == meant:
        return f"{asked} is real here: {arithmetic}{steps}."
    if requested != "as-is" and not run.conversion.converted_nodes and run.conversion.label and given != meant:
        return f"{asked} changed nothing ({run.conversion.label.rstrip('.')}): {arithmetic}{steps}."
    if flops[meant] > _MIN_ARITHMETIC_SHARE * flops.total():
        return f"{asked} reaches only {units.percent(flops[meant] / flops.total())} of the work: {arithmetic}{steps}."
    if read_as == meant and computed == "int8":
        return f"{asked} shrinks the weights here, and the activations are quantized as they come: {arithmetic}{steps}."
    if read_as == meant:
        return f"{asked} shrinks only the weights here, which saves memory traffic but no compute: {arithmetic}{steps}."
    cause = f"the {run.provider.used} provider has no {meant} kernels for this model's main ops"
    if computed != "fp32" or read_as:
        return f"{asked} is not what computes here, as {cause}: {arithmetic}{steps}."
    return f"{asked} is no faster here because {cause}: {arithmetic}, on weights converted back to fp32{steps}."


def _weights_read(working: Iterable[KernelResult]) -> Iterator[tuple[str | None, int]]:
    for result in working:
        reads = zip(result.kernel.inputs, result.cost.reads, strict=True)
        yield result.stored_dtype, sum(moved or 0 for tensor, moved in reads if tensor and tensor.constant)


def _weights_declared(graph: Graph) -> Iterator[tuple[str | None, int]]:
    for value in graph.values.values():
        if value.constant and value.shape:
            yield value.dtype, math.prod(dim for dim in value.shape if isinstance(dim, int))


def _mostly_narrow(amounts: Iterable[tuple[str | None, int]]) -> str | None:
    """The narrow dtype that holds most of the amounts, each given with its element type, if there is one."""
    totals: Counter[str | None] = Counter({None: 0})
    for element, amount in amounts:
        totals["fp8" if element and element.startswith("float8") else _STORED_AS.get(element)] += amount
    dtype, most = totals.most_common(1)[0]
    return dtype if 2 * most > totals.total() else None


def _conversions(analysis: Analysis) -> str:
    share = analysis.share(analysis.conversion_ms)
    if not share or share < _MIN_CONVERSION_SHARE:
        return ""
    steps = Counter(filter(None, (conversion_step(result.kernel) for result in analysis.kernels if result.counted)))
    names = {"cast": "Cast", "quantize": "quantize or dequantize step"}
    counts = " and ".join(units.count(count, names[step]) for step, count in steps.most_common())
    return f", and {units.ms(analysis.conversion_ms)} ({units.percent(share)} of kernel time) goes to {counts}"
