"""The whole measurement."""

import hashlib

from msgspec.structs import replace

from rooflight.analysis.analyse import analyse
from rooflight.analysis.attribution import attribute_sources
from rooflight.analysis.costs.context import Context
from rooflight.analysis.costs.precision import compute_dtype
from rooflight.analysis.costs.rules import cost_of
from rooflight.analysis.warnings import above_roof
from rooflight.backends.context import Workload
from rooflight.backends.observation import Observation
from rooflight.backends.onnxruntime import profile as ort
from rooflight.backends.openvino import profile as openvino
from rooflight.execution import machine
from rooflight.execution.control import Control
from rooflight.execution.lock import exclusive
from rooflight.execution.worker.values import load_values
from rooflight.measure import device
from rooflight.measure.ceilings.measure import MEMORY, ceilings_for
from rooflight.measure.prepare import Outputs, converted, first_accepted, workspace
from rooflight.measure.replay.placement import with_member_sources
from rooflight.measure.replay.rotary import rotary_probes
from rooflight.measure.startup import with_cached_start
from rooflight.models.file import ModelFile
from rooflight.models.inputs.files import absolute_entries
from rooflight.models.weights import weight_bytes
from rooflight.records.run import Accuracy, ModelInfo, Run
from rooflight.records.spec import RunSpec


def measure(spec: RunSpec, control: Control, check_outputs: bool = False) -> Run:
    """A converted model's outputs are always checked against the model as given; others only on request."""
    with workspace(spec, control) as runner, exclusive(control):
        if spec.dtype == "as-is" and not check_outputs:
            work, seen = first_accepted(spec, runner, _observe)
            accuracy = None
        else:
            work, references = converted(spec, runner)
            seen = _observe(work)
            accuracy = _accuracy(references, seen)
        run = _record(work, seen, accuracy)
        run = replace(run, rotary_probes=rotary_probes(work, run.kernels))
        ceilings, warnings = ceilings_for(work, run.provider, computed := _computed_dtypes(run))
        if work.target.on_cpu and (outrun := _outrun(replace(run, ceilings=ceilings))):
            ceilings, warnings = ceilings_for(work, run.provider, computed, outrun)
    return replace(run, ceilings=ceilings.overridden(spec.dram_gbps, spec.gflops), warnings=(*run.warnings, *warnings))


def _record(work: Workload, seen: Observation, accuracy: Accuracy | None) -> Run:
    spec = replace(work.spec, inputs=absolute_entries(work.spec.inputs, work.model.graph))
    return Run(
        spec if spec.model.startswith("sample:") else replace(spec, model=str(work.model.path)),
        model_info(work.model),
        replace(seen.provider, device=seen.provider.device or machine.cpu_name()),
        with_member_sources(attribute_sources(seen.kernels, work.model.graph)),
        seen.latencies_ms,
        graph=work.model.graph,
        inputs=work.plan.infos,
        decoding=work.plan.decoding,
        conversion=work.conversion,
        accuracy=accuracy,
        environment=machine.environment(),
        startup=seen.startup,
        peak_memory_bytes=seen.peak_memory_bytes,
        warnings=(*work.plan.warnings, *seen.warnings),
    )


def _computed_dtypes(run: Run) -> set[str]:
    """Those in which arithmetic is really done. Only they have a ceiling worth the time to measure."""
    context = Context(run)
    kinds = {(k.op, k.compute_dtype, *(tensor and tensor.dtype for tensor in k.inputs)): k for k in run.kernels}
    costs = ((kernel, cost_of(kernel, context)) for kernel in kinds.values())
    return {compute_dtype(kernel, cost, context) for kernel, cost in costs if cost.flops}


def _outrun(run: Run) -> set[str]:
    """The ceilings that real kernels beat. The probes then get another try; no ceiling is ever taken from a model."""
    return {r.compute_dtype if r.verdict.bound == "compute" else MEMORY for r in above_roof(analyse(run))}


def model_info(model: ModelFile) -> ModelInfo:
    structure = repr([(node.name, node.op, node.inputs) for node in model.graph.nodes])
    fingerprint = hashlib.sha256(structure.encode(errors="replace")).hexdigest()[:16]
    return ModelInfo(model.name, fingerprint, weight_bytes(model.proto))


def _observe(work: Workload) -> Observation:
    if work.target.runtime == "openvino":
        return with_cached_start(work, openvino.observe(work))
    return ort.observe(work) if work.provider.timing == "kernel" else with_cached_start(work, device.observe(work))


def _accuracy(references: list[Outputs], seen: Observation) -> Accuracy | None:
    from rooflight.models.outputs import compare_outputs

    return compare_outputs(references, load_values(seen.outputs)) if seen.outputs else None
