"""From a request to a `Run`, which has no ceilings yet."""

from msgspec.structs import replace

from rooflight.backends.context import ExecutionContext
from rooflight.backends.observation import Observation, observe
from rooflight.execution import machine
from rooflight.execution.worker.target import Target
from rooflight.measure.accuracy.results import MetricFunction
from rooflight.measure.pacing import with_pacing, without_pauses
from rooflight.measure.prepare import find_inputs
from rooflight.measure.sizes import with_sizes
from rooflight.measure.startup import with_cached_start
from rooflight.models.fingerprint import model_info
from rooflight.models.inputs.files import absolute_entries
from rooflight.models.prepared import PreparedModel
from rooflight.models.samples import find_sample
from rooflight.records.graph import Graph
from rooflight.records.run import Accuracy, ProviderInfo, Run
from rooflight.records.spec import MetricName, RunSpec
from rooflight.store.paths import user_path


def record_run(
    context: ExecutionContext, check_outputs: bool, metric_function: MetricFunction | None = None
) -> tuple[PreparedModel, Run]:
    """A converted model's outputs are always checked against those of the model as given; others only on request."""
    dtype, metric = context.spec.dtype, metric_function or context.spec.metric
    if dtype == "as-is" and not check_outputs and metric == "l2":
        prepared, observation = find_inputs(context, lambda prepared: _observe(prepared, context))
        return prepared, with_sizes(_as_run(prepared, context, observation, None), prepared, context)
    prepared, accuracy = prepare_and_check(context, metric)
    return prepared, with_sizes(_as_run(prepared, context, _observe(prepared, context), accuracy), prepared, context)


def prepare_and_check(
    context: ExecutionContext, metric: MetricName | MetricFunction
) -> tuple[PreparedModel, Accuracy | None]:
    """Gives the model in the request's dtype, and its outputs' error against those of the model as given."""
    from rooflight.measure.accuracy.run_accuracy import RunAccuracy  # A plain profile needs neither.
    from rooflight.measure.convert import convert

    given, reference = find_inputs(context, lambda prepared: RunAccuracy(prepared, context, metric))
    prepared = given if context.spec.dtype == "as-is" else convert(given, context, context.spec.dtype)
    return prepared, reference.measure(prepared)


def stored_spec(prepared: PreparedModel, context: ExecutionContext) -> RunSpec:
    """Returns the request as a result keeps it, with the path of the file that was really opened."""
    model = prepared.model
    spec = context.spec if find_sample(context.spec.model) else replace(context.spec, model=str(model.path))
    return with_absolute_paths(spec, model.graph, context.target)


def with_device_name(provider: ProviderInfo) -> ProviderInfo:
    """A provider that names no device runs on this machine's CPU."""
    return replace(provider, device=provider.device or machine.cpu_name())


def with_absolute_paths(spec: RunSpec, graph: Graph, target: Target) -> RunSpec:
    """Returns the request as it is stored, so that it names the same files from any working folder."""
    return replace(
        spec,
        model=spec.model if find_sample(spec.model) else str(user_path(spec.model)),
        inputs=absolute_entries(spec.inputs, graph),
        custom_ops=target.custom_ops if spec.custom_ops else (),
        python=spec.python and target.python,
    )


def _observe(prepared: PreparedModel, context: ExecutionContext) -> Observation:
    if not context.spec.interval_ms:
        return with_cached_start(prepared, context, _profile(prepared, context))
    back_to_back = _profile(prepared, without_pauses(context))
    paced = with_pacing(prepared, context, _profile(prepared, context), back_to_back)
    return with_cached_start(prepared, context, paced)


def _profile(prepared: PreparedModel, context: ExecutionContext) -> Observation:
    if context.provider.timing == "kernel":
        return observe(prepared, context)
    from rooflight.measure.device import observe_by_replay  # only this path needs to edit graphs

    return observe_by_replay(prepared, context, keep_outputs=False)


def _as_run(
    prepared: PreparedModel, context: ExecutionContext, observation: Observation, accuracy: Accuracy | None
) -> Run:
    model = prepared.model
    return Run(
        stored_spec(prepared, context),
        model_info(model),
        with_device_name(observation.provider),
        observation.kernels,
        observation.latencies_ms,
        graph=model.graph,
        inputs=prepared.plan.infos,
        model_tensors=observation.model_tensors,
        decoding=prepared.plan.decoding,
        conversion=prepared.conversion,
        accuracy=accuracy,
        environment=machine.environment(),
        startup=observation.startup,
        peak_memory_bytes=observation.peak_memory_bytes,
        memory=observation.memory,
        cpu_cores=observation.calls.cpu_cores,
        states=observation.calls.states,
        pacing=observation.pacing,
        warnings=(*prepared.plan.warnings, *observation.warnings),
    )
