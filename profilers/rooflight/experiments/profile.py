"""Profiles a model: measures it, then takes the further measurements that its analysis calls for."""

from msgspec.structs import replace

from rooflight.analysis.analyse import analyse
from rooflight.analysis.attribution import attribute_kernels
from rooflight.analysis.costs.context import Context
from rooflight.analysis.costs.precision import compute_dtype
from rooflight.analysis.costs.rules import cost_of
from rooflight.analysis.warnings import above_peak
from rooflight.execution.control import Control
from rooflight.execution.lock import exclusive
from rooflight.measure.ceilings.measure import MEMORY, ceilings_for
from rooflight.measure.prepare import open_context
from rooflight.measure.profile import record_run
from rooflight.measure.replay.rotary import rotary_probes
from rooflight.records.ceilings import Ceilings
from rooflight.records.run import Run
from rooflight.records.spec import RunSpec


def measure(spec: RunSpec, control: Control, check_outputs: bool = False) -> Run:
    """A converted model's outputs are always checked against those of the model as given; others only on request."""
    with open_context(spec, control) as context, exclusive(control):
        prepared, run = record_run(context, check_outputs)
        if any(kernel.attributes.get("do_rotary") for kernel in run.kernels):
            run = replace(run, rotary_probes=rotary_probes(prepared, context, attribute_kernels(run)))
        computed = _computed_dtypes(run)
        ceilings, warnings = ceilings_for(context, run.provider, computed)
        if context.target.on_cpu and (exceeded := _exceeded_ceilings(replace(run, ceilings=ceilings))):
            ceilings, warnings = ceilings_for(context, run.provider, computed, exceeded)
    return replace(run, ceilings=ceilings.overridden(spec.dram_gbps, spec.gflops), warnings=(*run.warnings, *warnings))


def measure_ceilings(spec: RunSpec, control: Control) -> Ceilings:
    """Gives the ceilings of the request's provider for every dtype. A profile measures only those that it uses."""
    small = replace(spec, model="sample:mobilenet-v2", dims={"height": 32, "width": 32}, runs=1)
    with open_context(small, control) as context, exclusive(control):
        _, run = record_run(context, check_outputs=False)
        return ceilings_for(context, run.provider, ("fp16", "bf16", "int8"))[0]


def _computed_dtypes(run: Run) -> set[str]:
    """Gives the dtypes in which arithmetic is really done. Only they have a ceiling worth the time to measure."""
    context = Context(run)
    kinds = {(k.op, k.compute_dtype, *(tensor and tensor.dtype for tensor in k.inputs)): k for k in run.kernels}
    costs = ((kernel, cost_of(kernel, context)) for kernel in kinds.values())
    return {compute_dtype(kernel, cost, context) for kernel, cost in costs if cost.flops}


def _exceeded_ceilings(run: Run) -> set[str]:
    """Gives the ceilings that real kernels beat. The probes then get another try; no ceiling is taken from a model."""
    return {r.compute_dtype if r.verdict.bound == "compute" else MEMORY for r in above_peak(analyse(run))}
