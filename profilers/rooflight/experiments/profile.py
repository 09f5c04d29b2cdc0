"""Profiles a model: measures it, then takes the further measurements that its analysis calls for."""

import dataclasses
import math
import time

from msgspec.structs import replace

from rooflight.analysis.advice.int8_arithmetic import quantizable_layers
from rooflight.analysis.analyse import analyse
from rooflight.analysis.attribution import attribute_kernels
from rooflight.analysis.costs.context import Context
from rooflight.analysis.costs.precision import compute_dtype
from rooflight.analysis.costs.rules import cost_of
from rooflight.analysis.results import Analysis
from rooflight.analysis.warnings import above_peak
from rooflight.backends.context import ExecutionContext
from rooflight.execution.control import Control
from rooflight.execution.lock import exclusive
from rooflight.experiments.doctor.checkups import failure_warnings
from rooflight.experiments.verdicts import run_experiments
from rooflight.measure.accuracy.results import MetricFunction
from rooflight.measure.ceilings.measure import MEMORY, cached_since, ceilings_for, forget_ceilings
from rooflight.measure.prepare import open_context
from rooflight.measure.profile import record_run
from rooflight.measure.replay.rotary import rotary_probes
from rooflight.models.denormals import denormal_shares
from rooflight.records.ceilings import Ceilings
from rooflight.records.diagnostics import Diagnostic
from rooflight.records.run import Run
from rooflight.records.spec import RunSpec

_MIN_QUANTIZABLE_SHARE = 0.2  # of the kernel time, from which the int8 ceiling is worth measuring, for the advice


def measure(
    spec: RunSpec, control: Control, check_outputs: bool = False, metric_function: MetricFunction | None = None
) -> Run:
    """A converted model's outputs are always checked against those of the model as given; others only on request."""
    deadline = time.monotonic() + (spec.timeout_s or math.inf)
    with open_context(spec, control, deadline) as context, exclusive(control, spec.timeout_s):
        run = measure_in(context, check_outputs, metric_function)
    if spec.on:  # This machine's checkups say nothing of another's device.
        return run
    return replace(run, warnings=(*failure_warnings(run.provider), *run.warnings))


def measure_in(
    context: ExecutionContext, check_outputs: bool = False, metric_function: MetricFunction | None = None
) -> Run:
    """Does the work of `measure`, for a caller that holds the measuring lock."""
    prepared, run = record_run(context, check_outputs, metric_function)
    if any(kernel.attributes.get("do_rotary") for kernel in run.kernels):
        run = replace(run, rotary_probes=rotary_probes(prepared, context, attribute_kernels(run)))
    analysis = _with_ceilings(replace(run, denormal_weights=denormal_shares(prepared.model)), context)
    experiments = run_experiments(analysis, context)
    ceilings = analysis.run.ceilings.overridden(context.spec.dram_gbps, context.spec.gflops)
    return replace(analysis.run, experiments=experiments, ceilings=ceilings)


@dataclasses.dataclass(frozen=True)
class DeviceCeilings:
    ceilings: Ceilings
    warnings: list[Diagnostic]
    cached_since: float | None  # when the oldest figure was measured; None if all were measured just now
    found_at: float = dataclasses.field(default_factory=time.time)


def measure_ceilings(spec: RunSpec, control: Control, fresh: bool) -> DeviceCeilings:
    """Gives the ceilings of the request's provider for every dtype. A profile measures only those that it uses."""
    small = replace(spec, model="sample:mobilenet-v2", dims={"height": 32, "width": 32}, runs=1)
    with open_context(small, control) as context, exclusive(control, spec.timeout_s):
        _, run = record_run(context, check_outputs=False)
        if fresh:
            forget_ceilings(context, run.provider)
        since = cached_since(context, run.provider)
        return DeviceCeilings(*ceilings_for(context, run.provider, ("fp16", "bf16", "int8")), since)


def _with_ceilings(run: Run, context: ExecutionContext) -> Analysis:
    """Measures the ceilings that the run needs.

    Those that its kernels beat get another try, but never their figures.
    """

    def with_ceilings(dtypes: set[str], exceeded: set[str]) -> Run:
        ceilings, warnings = ceilings_for(context, run.provider, dtypes, exceeded)
        return replace(run, ceilings=ceilings, warnings=(*run.warnings, *warnings))

    dtypes = _computed_dtypes(run)
    analysis = analyse(with_ceilings(dtypes, set()))
    if (
        analysis.share(sum(layer.time_ms or 0 for layer in quantizable_layers(analysis))) or 0
    ) >= _MIN_QUANTIZABLE_SHARE:
        dtypes.add("int8")
    beaten = above_peak(analysis) if context.target.on_cpu else []
    final = with_ceilings(dtypes, {r.compute_dtype if r.verdict.bound == "compute" else MEMORY for r in beaten})
    return (
        analyse(final)
        if beaten and final.ceilings.levels != analysis.run.ceilings.levels
        else dataclasses.replace(analysis, run=final)
    )


def _computed_dtypes(run: Run) -> set[str]:
    """Gives the dtypes in which arithmetic is really done. Only they have a ceiling worth the time to measure."""
    context = Context(run)
    kinds = {(k.op, k.compute_dtype, *(tensor and tensor.dtype for tensor in k.inputs)): k for k in run.kernels}
    costs = ((kernel, cost_of(kernel, context)) for kernel in kinds.values())
    return {compute_dtype(kernel, cost, context) for kernel, cost in costs if cost.flops}
