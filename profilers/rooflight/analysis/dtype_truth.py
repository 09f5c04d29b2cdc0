"""What a dtype really did, from the types that the kernels computed in."""

from collections import Counter

from rooflight import units
from rooflight.analysis.results import Analysis, KernelResult
from rooflight.costs.precision import conversion_step

_COMPUTES_IN = {"fp8-e5m2": "fp8", "int8-dynamic": "int8"}
_STORED_AS = {"float16": "fp16", "bfloat16": "bf16", "int8": "int8", "uint8": "int8", "int4": "int4", "uint4": "int4"}
_MOST = 0.5
_WORTH_TELLING = 0.005  # of the kernel time


def dtype_truth(analysis: Analysis) -> str | None:
    """None for a model that is in fp32 and computes in it."""
    run = analysis.run
    working = [r for r in analysis.kernels if r.counted and r.flops and conversion_step(r.kernel) is None]
    flops: Counter[str] = Counter()
    for result in working:
        flops[result.compute_dtype] += result.flops or 0
    if not flops:
        return None
    computed, most = flops.most_common(1)[0]
    requested = run.conversion.requested if run.conversion.requested != "as-is" else run.spec.dtype
    given = _weights_dtype(working) or _STORED_AS.get(run.conversion.stored or "")
    asked = requested if requested != "as-is" else given or "fp32"
    meant = _COMPUTES_IN.get(asked, asked)
    arithmetic = f"{units.percent(most / flops.total())} of the arithmetic runs in {computed}"
    steps = _conversions(analysis)
    if meant == "fp32":
        if computed in ("fp16", "bf16"):
            return f"The model is in fp32, but on {run.provider.used} {arithmetic}{steps}."
        return f"{arithmetic.capitalize()}{steps}." if steps else None
    if computed == meant:
        return f"{asked} is real here: {arithmetic}{steps}."
    if requested != "as-is" and not run.conversion.converted_nodes and run.conversion.label and given != meant:
        return f"{asked} changed nothing ({run.conversion.label}): {arithmetic}{steps}."
    if _weights_dtype(working) == meant:
        return f"{asked} narrows only the weights here, which saves memory traffic but no compute: {arithmetic}{steps}."
    lacking = "has few kernels" if flops[meant] else "has no kernels"
    cause = f"{run.provider.used} {lacking} for it in this model"
    if computed != "fp32":
        return f"{asked} is not what computes here, as {cause}: {arithmetic}{steps}."
    return f"{asked} is no faster here because {cause}: {arithmetic} on weights widened to full size{steps}."


def _weights_dtype(working: list[KernelResult]) -> str | None:
    """The narrow type in which the kernels read most of their weights, if they do."""
    nbytes: Counter[str | None] = Counter()
    for result in working:
        stored = result.stored_dtype or ""
        narrow = "fp8" if stored.startswith("float8") else _STORED_AS.get(stored)
        reads = zip(result.kernel.inputs, result.cost.reads, strict=True)
        nbytes[narrow] += sum(moved or 0 for tensor, moved in reads if tensor and tensor.constant)
    dtype, most = nbytes.most_common(1)[0]
    return dtype if most > _MOST * nbytes.total() else None


def _conversions(analysis: Analysis) -> str:
    share = analysis.share(analysis.conversion_ms)
    if not share or share < _WORTH_TELLING:
        return ""
    steps = Counter(filter(None, (conversion_step(result.kernel) for result in analysis.kernels if result.counted)))
    names = {"cast": "Cast", "quantize": "quantise or dequantise step"}
    counts = " and ".join(f"{count:,} {names[step]}{'s' * (count > 1)}" for step, count in steps.most_common())
    return f", and {units.ms(analysis.conversion_ms)} ({units.percent(share)} of kernel time) goes to {counts}"
